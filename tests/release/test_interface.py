"""A program written against a release keeps working."""

import json
from pathlib import Path

import pytest

import voxlens as vx
from release.interface import broken, documented, listing

LISTINGS = sorted(Path(__file__).parent.glob("*/interface/*.json"))
NEEDS = {
    "voxlens": "ipywidgets",
    "voxlens.widgets": "ipywidgets",
    "voxlens.plot": "matplotlib",
    "voxlens.torch": "torch",
    "voxlens.cli": "pyarrow",
}

# Each has its upgrade step in CHANGELOG.md.
ANNOUNCED = {
    f"{name}: {change}"
    for name in ("height_above_ground", "terrain")
    for change in ("k had the default 10, and has None", "power had the default 2.0, and has None")
} | {"voxlens annotate --sigmas: default was 2.0, and is None"}


@pytest.mark.parametrize("path", LISTINGS, ids=lambda path: f"{path.parts[-3]}/{path.stem}")
def test_every_name_parameter_and_flag_is_still_there(path):
    pytest.importorskip("torch" if "compat" in path.stem else NEEDS.get(path.stem, "numpy"))
    old = json.loads(path.read_text())
    assert set(broken(old, listing(path.stem))) <= ANNOUNCED


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ("lambda points, size=1, more=2, *, origin=0, device=None: 0", None),
        ("lambda points, size=1, device=None: 0", None),
        ("lambda points, size=1: 0", "device is gone"),
        ("lambda cloud=0, size=1, *, device=None: 0", "points is gone"),
        ("lambda points, more=2, size=1, *, device=None: 0", "size has moved"),
        ("lambda points, *, size=1, device=None: 0", "size has become KEYWORD_ONLY"),
        ("lambda points, size=2, *, device=None: 0", "size had the default 1, and has 2"),
        ("lambda points, size=1, *, origin, device=None: 0", "origin is new and required"),
    ],
)
def test_a_changed_signature_is_noticed_and_an_addition_allowed(source, fault, monkeypatch):
    def listed(source):
        monkeypatch.setattr(vx.ops, "three_nn", eval(source, {"__name__": "voxlens.ops"}))
        return listing("voxlens.ops")

    old = listed("lambda points, size=1, *, device=None: 0")
    assert broken(old, listed(source)) == ([f"three_nn: {fault}"] if fault else [])


def test_a_lost_or_changed_flag_is_noticed():
    pytest.importorskip("pyarrow")
    old, new = listing("voxlens.cli"), listing("voxlens.cli")
    new["voxlens inspect --as-json"] = new.pop("voxlens inspect --json")
    new["voxlens explore --port"]["default"] = "80"
    new["voxlens downsample --keep"]["choices"].pop()
    new["voxlens doctor --reason"] = new["voxlens downsample -o"]
    assert len(broken(old, new)) == 4


def test_only_what_the_docs_show_is_recorded():
    names = ["knn", "Forest", "VoxelGrid.pool", "VoxelGrid.scores", "VoxelGrid.__len__"]
    names += ["voxlens info argument 1", "voxlens info --json", "voxlens info --json-lines"]
    code = "vx.knn(points)\n`grid.pool`\nvoxlens info --json scan.laz"
    hidden = set(names) - set(documented(dict.fromkeys(names), code))
    assert hidden == {"Forest", "VoxelGrid.scores", "voxlens info --json-lines"}
