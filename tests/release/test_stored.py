"""What users stored with a release opens, whole."""

import json
import pickle
import pickletools
import shutil
from pathlib import Path

import numpy as np
import pytest

import voxlens as vx
from release.stored import contents, opened, volumes, write_parquet

pytestmark = pytest.mark.filterwarnings("ignore:.*withheld points are left out")
RECORDED = {
    listing.parent / "files" / name: held
    for listing in sorted(Path(__file__).parent.glob("*/contents.json"))
    for name, held in json.loads(listing.read_text()).items()
}


def files(*patterns):
    paths = [path for path in RECORDED if any(map(path.match, patterns))]
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parts[-3]}/{p.name}")


def assert_holds(found, recorded, where="it"):
    """A dictionary may have gained entries, and a mean may round another way."""
    if isinstance(recorded, dict):
        for name, entry in recorded.items():
            assert name in found, f"{where} has lost {name}"
            if name == "values" and str(recorded.get("dtype")).startswith("float"):
                rounding = 2 * np.finfo(recorded["dtype"]).eps * ("/result/" in where)
                np.testing.assert_allclose(found[name], entry, rounding, err_msg=where, strict=True)
            else:
                assert_holds(found[name], entry, f"{where}/{name}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), where
        for place, entries in enumerate(zip(found, recorded, strict=True)):
            assert_holds(*entries, f"{where}/{place}")
    else:
        assert found == recorded or (found != found and recorded != recorded), where  # or both NaN


@files("map*.npz", "set*.npz")
def test_a_saved_table_keeps_its_entries_rows_and_options(path, device):
    assert_holds(contents(opened(path, device)), RECORDED[path])


@files("accumulator*")
@pytest.mark.parametrize("default", [str(device) for device in vx.devices() if device.has_float64])
def test_an_accumulator_goes_on_with_the_reductions_that_it_had(path, default, monkeypatch):
    monkeypatch.setenv("VOXLENS_DEVICE", default)
    recorded = RECORDED[path]
    if "empty" in path.name:  # it has met no attribute, and so has no reductions to keep
        recorded = {
            "opened": recorded["opened"],
            "added to": {"keys": recorded["added to"]["keys"]},
        }
    assert_holds(contents(opened(path)), recorded)
    assert_holds(contents(pickle.loads(pickle.dumps(opened(path)))), recorded)


@files("[!a]*.pickle")
def test_a_pickle_opens_whole(path):
    assert_holds(contents(opened(path)), RECORDED[path])


@files("*.pickle")
def test_pickled_again_it_names_only_public_classes(path):
    again = pickle.dumps(opened(path), protocol=2)
    named = {name for code, name, _ in pickletools.genops(again) if code.name == "GLOBAL"}
    ours = {name for name in named if name.startswith("voxlens")}
    assert ours
    assert ours <= {f"voxlens {name}" for name in vx.__all__}
    assert_holds(contents(pickle.loads(again)), contents(opened(path)))


def test_a_saved_volume_opens_whole(tmp_path):
    """Those of the releases, and those that the next will record."""
    recorded = {path: held for path, held in RECORDED.items() if path.match("volume*.npz")}
    for name, volume in volumes():
        volume.save(path := tmp_path / f"{name}.npz")
        recorded[path] = json.loads(json.dumps(contents(volume)))
    for path, held in recorded.items():
        assert_holds(contents(opened(path, "host")), held)


@files("written.*")
def test_a_written_cloud_reads_whole(path):
    pytest.importorskip("laspy")
    assert_holds(contents(opened(path)), RECORDED[path])


@files("*.parquet")
def test_new_parquet_parts_fit_the_old_and_may_replace_them(path, tmp_path):
    pytest.importorskip("pyarrow")
    old = opened(path)
    assert_holds(contents(old), RECORDED[path])
    write_parquet(path.with_name("written.npz"), shutil.copytree(path, tmp_path / path.name))
    new = opened(tmp_path / path.name)
    assert new.schema == old.schema
    assert_holds(*(json.loads(table.schema.metadata[b"voxlens"]) for table in (new, old)))
