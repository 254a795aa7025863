import doctest
import importlib
import inspect
import re
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pytest

import voxlens as vx

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "toolkit" / "voxlens"
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in PACKAGE.rglob("*.py")
    if ">>>" in path.read_text(encoding="utf-8")
)
PAGES = [ROOT / f"{name}.md" for name in ("README", "CHANGELOG", "CONTRIBUTING")]
PAGES += sorted((ROOT / "docs").glob("*.md"))
TUTORIALS = ROOT / "notebooks" / "README.md"


def defined_in(module):
    """Public names call `voxlens` their module, for pickles, and doctest would pass them over."""
    finder = doctest.DocTestFinder()
    yield from finder.find(module)
    for name, thing in vars(module).items():
        is_own = inspect.isfunction(thing) and inspect.unwrap(thing).__module__ == module.__name__
        if (is_own or isinstance(thing, type)) and thing.__module__ == "voxlens":
            yield from finder.find(thing, name, module=False)


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_docstrings_examples_hold(name, tmp_path, monkeypatch):
    for package in ("open3d", "torch", "dask", "ipywidgets"):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner()
    for test in defined_in(importlib.import_module(name)):
        test.globs = {"np": np, "vx": vx}
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.fixture(scope="module")
def reference():
    for package in ("torch", "dask", "ipywidgets"):
        pytest.importorskip(package)
    return runpy.run_path(str(ROOT / "scripts" / "api_reference.py"))


def test_the_reference_is_current_and_whole(reference):
    page = reference["page"]()
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == page
    assert [name for name in vx.__all__ if not re.search(rf"`vx\.(\w+\.)?{name}\b", page)] == []


def unexplained(function, *owners):
    """Parameters that no docstring lists, or names as code. A word of the prose is not enough."""
    text = "\n".join(inspect.getdoc(thing) or "" for thing in (function, *owners))
    text = re.sub(r"(?s)>>>.*?(\n\n|$)", "", text)
    code = " ".join(re.findall(r"`[^`]+`", text))
    named = {"self", *re.findall(r"(?m)^    (\w+):", text), *re.findall(r"\w+", code)}
    return set(inspect.signature(function).parameters) - named


def test_the_reference_explains_every_argument(reference):
    things = {name: getattr(vx, name) for name in vx.__all__}
    for module in (vx.ops, vx.torch, vx.dask, vx.widgets, vx.plot):
        things |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    lacking = {}
    for name, thing in things.items():
        if callable(thing) and name.rpartition(".")[2] not in reference["NOT_CONSTRUCTED"]:
            lacking[name] = unexplained(thing)
        for inner, member in reference["public_members"](thing) if inspect.isclass(thing) else ():
            if not isinstance(member, property):
                lacking[f"{name}.{inner}"] = unexplained(getattr(thing, inner), thing)
    assert {"HashSet.load", "VoxelMap.add", "voxlens.torch.gather"} <= set(lacking)
    shared = set(reference["SHARED_ARGUMENTS"])
    assert {name: names - shared for name, names in lacking.items() if names - shared} == {}


def test_every_tutorial_is_listed():
    listed = set(re.findall(r"\]\(([^)]+\.ipynb)\)", TUTORIALS.read_text(encoding="utf-8")))
    assert listed == {path.name for path in TUTORIALS.parent.glob("*.ipynb")}


def examples_in(page):
    return "".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S))


def test_the_views_examples_run():
    pytest.importorskip("ipywidgets")
    shown = []
    names = {"np": np, "vx": vx, "display": lambda *views: shown.extend(views)}
    exec(examples_in(ROOT / "docs" / "view.md"), names)
    assert [view.layers for view in shown] == [["map", "path"], ["scan"], []]
    for view in shown:
        view.close()


def test_the_readmes_examples_run(scan_path, tmp_path, monkeypatch):
    for package in ("ipywidgets", "rasterio", "torch"):
        pytest.importorskip(package)
    scans = {
        "scan.laz": "topography.laz",
        "first.pcd": "sweep_target.pcd",
        "second.ply": "sweep_source.ply",
        "2010.las": "bmx_2010.las",
        "2023.las": "bmx_2023.las",
    }
    for name, real in scans.items():
        (tmp_path / name).symlink_to(scan_path(real))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(examples_in(PAGES[0]), names)
    assert names["restored"].shape == (len(names["cloud"]),)
    assert len(names["moved"]) == 737
    assert (tmp_path / "canopy.tif").exists() and names["features"].grad.sum() == 900 * 32
    assert len(vx.read("mesh.ply")) > 10_000
    for pose in names["poses"][1], names["found"].transform:
        np.testing.assert_allclose(pose[:3, 3], [0.4889, 0.1212, -0.0253], atol=0.03)


def test_the_examples_of_pytorch_run():
    torch = pytest.importorskip("torch")
    page, names = (ROOT / "docs" / "pytorch.md").read_text(encoding="utf-8"), {}
    for block in re.findall(r"(?s)```python\n(.*?)```", page):
        exec(block, names)
    grid, pooled = names["grid"], vx.torch.pool(names["grid"], names["features"])
    sites = torch.repeat_interleave(grid.splits.diff()), *grid.keys.T
    dense = torch.zeros(2, 11, 11, 11, 32).index_put(sites, pooled).movedim(-1, 1)
    weight = names["weight"].permute(2, 1, 0).unflatten(2, (3, 3, 3))
    expected = torch.nn.functional.conv3d(dense, weight, padding=1).movedim(1, -1)[sites]
    torch.testing.assert_close(names["out"], expected, rtol=1e-4, atol=1e-4)


def test_the_examples_of_volumes_run(scan_path, tmp_path, monkeypatch):
    kinds = "depth.png", "color.jpg", "pose.txt"
    frames = [f"kitchen/frame-{number:06}.{kind}" for number in (0, 10) for kind in kinds]
    for name in *frames, "kitchen/camera-intrinsics.txt", "kitti/000000.bin", "kitti/000001.bin":
        (tmp_path / name.partition("/")[2]).symlink_to(scan_path(name))
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "vx": vx}
    exec(examples_in(ROOT / "docs" / "volumes.md"), names)
    assert np.nanmedian(abs(names["clearance"])) < 0.005
    assert np.nanmedian(abs(names["seen"]["depth"] - np.asarray(names["depth"]) / 1000)) < 0.01
    assert len(vx.read("room.ply")) == len(vx.TSDFVolume.load("room.npz").mesh().vertices)
    assert len(names["street"].mesh().faces) > 100_000


def test_the_examples_of_change_run(scan_path, tmp_path, monkeypatch):
    for year in 2010, 2023:
        (tmp_path / f"{year}.las").symlink_to(scan_path(f"bmx_{year}.las"))
    monkeypatch.chdir(tmp_path)
    names = {"vx": vx}
    exec(examples_in(ROOT / "docs" / "change.md"), names)
    for name in "moved", "towards_scanner", "vertical":
        assert 0.3 < np.nanmedian(names[name]) < 0.6


@pytest.mark.parametrize("page", [*PAGES, TUTORIALS], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", prose):
        text = (page.parent / (target or page.name)).read_text(encoding="utf-8")
        headings = [re.sub(r"[^\w -]", "", h).lower() for h in re.findall(r"(?m)^#+ (.*)", text)]
        assert anchor in [heading.replace(" ", "-") for heading in headings], target


def test_there_is_one_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert vx.__version__ == project["version"]
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert re.findall(r"(?m)^## (.*)", changelog)[0] == vx.__version__
