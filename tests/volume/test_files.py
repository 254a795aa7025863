"""Saving, loading and pickling a volume."""

import copy
import pickle
import zipfile

import numpy as np
import pytest

import voxlens as vx
from volume.support import (
    add_frame,
    add_sweep,
    add_wall,
    answers,
    differences,
    entries,
    example,
    loaded,
)

WAYS = {
    "saved": lambda volume: loaded(entries(volume), volume.device),
    "pickled": lambda volume: pickle.loads(pickle.dumps(volume)),
    "copied": copy.copy,
}
STARTS = {
    "empty": lambda device: vx.TSDFVolume(0.04, 0.1, device=device),
    "plain": lambda device: example(device, colored=False),
    "coloured": example,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)
def test_it_goes_on_exactly_as_the_original(device, way, start):
    if way != "saved" and device.is_cpu and device._gpu_schedule:
        pytest.skip("a pickle names its device, and a name cannot ask for the GPU schedules")
    original = start(device)
    before, twin = entries(original), WAYS[way](original)
    assert (twin.voxel_size, twin.truncation) == (original.voxel_size, original.truncation)
    assert twin.device.name == device.name and not differences(answers(twin), answers(original))
    for volume in twin, original:
        assert not differences(entries(volume), before)
        add_frame(volume, 3, colored=True)
        add_wall(volume, 9)  # it makes the table grow
        add_sweep(volume, 0, colored=True)
        add_frame(volume, 1)
    assert not differences(entries(twin), entries(original))
    assert not differences(answers(twin), answers(original))


def test_the_upward_axis_is_that_of_the_first_frame_and_is_kept(device):
    volume = vx.TSDFVolume(0.05, device=device)
    add_wall(volume, 2)
    add_frame(volume, 0)
    assert loaded(entries(volume)).mesh().up == "-y"
    assert loaded(entries(example(device))).mesh().up == "z"


def test_a_file_has_the_name_that_was_given_and_replaces_another(tmp_path):
    (path := tmp_path / "küche.volume").write_text("old")
    example("host").save(str(path))
    assert list(tmp_path.iterdir()) == [path]
    assert not differences(entries(vx.TSDFVolume.load(path)), entries(example("host")))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(stream, **arrays):
        stream.write(b"PK")
        raise OSError("no space left")

    (path := tmp_path / "volume.npz").write_text("old")
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        example("host").save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_load_takes_a_device_and_a_kind_of_array(tmp_path):
    torch = pytest.importorskip("torch")
    example("host").save(path := tmp_path / "volume.npz")
    volume = vx.TSDFVolume.load(path, "host", array_type="torch")
    for each in volume, pickle.loads(pickle.dumps(volume)):
        assert type(each.mesh().vertices) is torch.Tensor and each.device.name == "host"
    with pytest.raises(vx.DeviceError, match="tpu"):
        vx.TSDFVolume.load(path, "tpu")


@pytest.fixture(scope="module")
def arrays():
    return entries(example("host"))


def with_first(value, at=0):
    def change(array):
        array = array.copy()
        array[at] = value
        return array

    return change


def text(words):
    return lambda _: np.frombuffer(words, np.uint8)


DAMAGE = {
    "newer": ("volume_version", with_first(2), "version 2|newer"),
    "a newer table": ("voxlens_version", with_first(2), "version 2|newer"),
    "no voxel size": ("volume_lengths", with_first(0), "voxel_size is 0"),
    "a vast truncation": ("volume_lengths", with_first(1e9, 1), "truncation is"),
    "no unit of z": ("volume_lengths", with_first(np.nan, 2), "its unit of z"),
    "two lengths": ("volume_lengths", lambda a: a[:2], r"'volume_lengths' is float64\[2\]"),
    "a negative count": ("volume_observations", with_first(-1), "its count of frames"),
    "blocks from no frame": ("volume_observations", with_first(0), "frames"),
    "an unknown axis": ("volume_text", text(b"w\n"), "its upward axis"),
    "no text": ("volume_text", text(b"\xff\xfe"), "utf-8"),
    "narrow keys": ("key", lambda a: a.astype(np.int32), "'key' is int32"),
    "flat keys": ("key", lambda a: a[:, :2], "'key' is int64"),
    "a far key": ("key", with_first(-(2**63)), "too far from the origin"),
    "a key twice": ("key", lambda a: np.r_[a[:-1], a[:1]], "a key twice"),
    "small blocks": ("value_000", lambda a: a[:, :64], "'value_000' is int32"),
    "float voxels": ("value_000", lambda a: a.astype(np.float32), "'value_000' is float32"),
    "too few colours": ("value_001", lambda a: a[1:], "'value_001' is int32"),
    "uncounted colours": ("n_values", with_first(1), "1 value array"),
    "rows out of order": ("voxlens_rows", lambda a: a[::-1], "do not ascend"),
    "too little capacity": ("voxlens_options", with_first(1), "its capacity"),
    "another layout": ("voxlens_options", with_first(1, 1), "not one that a volume makes"),
    "another hash": ("voxlens_options", with_first(1, 2), "not one that a volume makes"),
}


@pytest.mark.parametrize(("name", "change", "words"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_array_is_named(arrays, name, change, words):
    with pytest.raises(ValueError, match=f"volume.npz cannot be read as a TSDFVolume: .*({words})"):
        loaded(arrays | {name: change(arrays[name])})


def test_a_gap_among_the_rows_is_refused(arrays):
    options = with_first(10_000)(arrays["voxlens_options"])
    with pytest.raises(ValueError, match="not one that a volume makes"):
        loaded(arrays | {"voxlens_rows": arrays["voxlens_rows"] + 1, "voxlens_options": options})


def test_every_array_is_needed(arrays):
    for missing in arrays:
        with pytest.raises(ValueError, match=f"has no array '{missing}'"):
            loaded({name: array for name, array in arrays.items() if name != missing})


def test_any_bits_in_the_voxels_give_a_valid_mesh_and_a_picture(arrays, device, rng):
    words = rng.integers(-(2**31), 2**31, (2, *arrays["value_000"].shape), np.int32)
    volume = loaded(arrays | {"value_000": words[0], "value_001": words[1]}, device)
    add_frame(volume, 0, colored=True)
    found = answers(volume)
    assert np.array_equal(np.unique(found["faces"]), np.arange(len(found["vertices"])))
    assert np.isfinite(found["vertices"]).all() and np.nanmin(found["rendered depth"]) > 0


def test_a_file_that_is_cut_short_or_has_a_flipped_byte(tmp_path):
    example("host").save(path := tmp_path / "volume.npz")
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        at = archive.getinfo("value_000.npy").header_offset + 5000
    flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
    for damaged in b"", b"ply\n", whole[:100], whole[: len(whole) // 2], whole[:-1], flipped:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"volume\.npz"):
            vx.TSDFVolume.load(path)


def test_other_files(tmp_path):
    vx.HashSet(4, np.int64, 3, "host").save(tmp_path / "table.npz")
    vx.write(tmp_path / "cloud.npz", vx.PointCloud(np.eye(3)))
    for name in "table.npz", "cloud.npz":
        with pytest.raises(ValueError, match=f"{name} cannot be read as a TSDFVolume"):
            vx.TSDFVolume.load(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        vx.TSDFVolume.load(tmp_path / "absent.npz")


def test_a_newer_pickle_is_refused():
    state = example("host").__getstate__() | {"version": 2}
    with pytest.raises(ValueError, match=r"version 2|newer"):
        vx.TSDFVolume.__new__(vx.TSDFVolume).__setstate__(state)
