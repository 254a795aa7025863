import doctest
import importlib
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
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def defined_in(module):
    """Some classes call `voxlens` their module, for pickles, and doctest would pass them over."""
    finder = doctest.DocTestFinder()
    yield from finder.find(module)
    for name, thing in vars(module).items():
        if isinstance(thing, type) and thing.__module__ == "voxlens":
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


def test_the_reference_is_current_and_whole():
    for package in ("torch", "dask", "ipywidgets"):
        pytest.importorskip(package)
    page = runpy.run_path(str(ROOT / "scripts" / "api_reference.py"))["page"]()
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == page
    assert [name for name in vx.__all__ if not re.search(rf"`vx\.(\w+\.)?{name}\b", page)] == []


def test_the_readmes_example_runs(scan_path):
    pytest.importorskip("ipywidgets")
    example = re.search(r"```python\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.S)[1]
    names = {}
    exec(example.replace('"scan.laz"', repr(str(scan_path("nebraska_1_4.las")))), names)
    assert names["restored"].shape == (25_408,)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_there_is_one_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert vx.__version__ == project["version"]
