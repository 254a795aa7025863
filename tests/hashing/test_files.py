"""Saving, loading and pickling."""

import io
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import voxlens as vx
from hashing.support import contents, keys_of

# Written once by `example` in release 0.1. Every later release must open them: never rewrite them.
FIXTURES = Path(__file__).parent / "fixtures"


def example(device="host", layout="slab"):
    options = {"layout": layout, "hash": "open3d", "max_load_factor": 0.625, "auto_rehash": False}
    table = vx.HashMap(7, np.int16, 3, [np.float32, np.uint8], [2, ()], device, **options)
    table.insert(keys_of(range(5)), [np.arange(10).reshape(5, 2) / 4, np.arange(250, 255)])
    table.erase(keys_of([0, 3]))
    return table


@pytest.fixture
def path(tmp_path):
    example().save(tmp_path / "table.npz")
    return tmp_path / "table.npz"


def rewrite(path, **changes):
    with np.load(path) as file:
        entries = {**file, **changes}
    np.savez(path, **{name: array for name, array in entries.items() if array is not None})


def test_a_trip_keeps_entries_rows_and_options(where, tmp_path):
    table = example(**where)
    table.save(tmp_path / "a.b")
    assert list(tmp_path.iterdir()) == [tmp_path / "a.b.npz"]
    loaded = vx.HashMap.load(tmp_path / "a.b", where["device"])
    for twin in (loaded, pickle.loads(pickle.dumps(table))):
        assert str(twin.device) == str(table.device)
        assert_equal(contents(twin), contents(table))
        assert not twin.key_tensor()[[0, 3, 5, 6]].any()
        assert twin.activate(keys_of([7, 8, 9]))[0].tolist() == [0, 3, 5]


@pytest.mark.parametrize("count", [0, 3])
def test_what_open3d_cannot_hold_makes_the_trip_too(device, tmp_path, count):
    keys = np.arange(count * 8).reshape(count, 8)
    for table in (
        vx.HashSet(0, np.int64, 8, device),
        vx.HashMap(0, np.int64, (2, 4), np.float16, (), device),
        vx.HashMap(0, np.int64, 8, [np.complex64], [(2, 2)], device),
    ):
        table.activate(keys)
        table.save(tmp_path / "table.npz")
        loaded = type(table).load(tmp_path / "table.npz", device)
        assert_equal(contents(loaded), contents(table))
        assert type(loaded.items()[1]) is type(table.items()[1])


def test_the_format(path):
    with np.load(path) as file:
        assert_array_equal(file["n_values"], np.int64([2]), strict=True)
        assert_array_equal(file["key"], keys_of([1, 2, 4], np.int16), strict=True)
        with np.load(FIXTURES / "map-v1.npz") as first:
            assert_equal(dict(file), dict(first), "a new format needs a new version")


def test_version_1_still_opens(device):
    loaded = vx.HashMap.load(FIXTURES / "map-v1.npz", device)
    pickled_map, pickled_set = pickle.loads((FIXTURES / "map-and-set-v1.pickle").read_bytes())
    for table in (loaded, pickled_map):
        assert_equal(contents(table), contents(example()))
    assert_equal(pickled_set.find([[5, -5], [2**40, 0], [0, 0]]), ([0, 1, -1], [True, True, False]))


def test_a_pickle_from_an_absent_device_warns_and_opens():
    state = {**example().__getstate__(), "device": "cuda:99", "array_type": "numpy"}
    table = vx.HashMap.__new__(vx.HashMap)
    with pytest.warns(UserWarning, match="cuda:99"):
        table.__setstate__(state)
    assert_equal(contents(table), contents(example()))


def test_a_plain_compressed_big_endian_file_loads(device, tmp_path):
    keys = np.asfortranarray(keys_of(range(5)).astype(">i4"))
    np.savez_compressed(tmp_path / "t.npz", key=keys, n_values=[1], value_000=keys / 2)
    assert_equal(vx.HashMap.load(tmp_path / "t.npz", device).items(), (keys, keys / 2))


def test_every_cut_is_noticed(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"table\.npz.*cut off"):
            vx.HashMap.load(path, "host")


def test_a_damaged_byte_is_noticed_or_harmless(path):
    whole, expected = path.read_bytes(), contents(example())
    for position in range(len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x0E]) + whole[position + 1 :])
        try:
            table = vx.HashMap.load(path, "host")
        except ValueError as error:
            assert "table.npz" in str(error)
        else:
            assert_equal(contents(table), expected, f"byte {position}")


def test_a_directory_that_loses_its_later_entries_is_noticed(path):
    with zipfile.ZipFile(path) as archive:
        members = [(name, archive.read(name)) for name in archive.namelist()]
    for kept in range(len(members)):
        with zipfile.ZipFile(path, "w") as archive:
            for member in members[:kept]:
                archive.writestr(*member)
        with pytest.raises(ValueError, match="has no array"):
            vx.HashMap.load(path, "host")


HALF = np.float64(0.5).view(np.int64)


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("version 2.*Upgrade", {"voxlens_version": [2], "key": None}),
        ("voxlens_version", {"voxlens_version": None}),
        ("value_002", {"n_values": [3]}),
        ("n_values is -1", {"n_values": [-1]}),
        ("n_values", {"n_values": [2.0]}),
        ("different lengths", {"value_001": np.zeros(2)}),
        ("key twice", {"key": keys_of([1, 2, 1])}),
        ("key_dtype is float64", {"key": np.eye(3)}),
        ("numeric", {"value_001": ["a", "b", "c"]}),
        ("rows", {"voxlens_rows": [1, 1, 4]}),
        ("rows", {"voxlens_rows": [-1, 1, 4]}),
        ("rows", {"voxlens_rows": [1, 2, 7]}),
        ("capacity is 2", {"voxlens_options": [2, 0, 0, HALF, 1, 1]}),
        ("layout is 2", {"voxlens_options": [7, 2, 0, HALF, 1, 1]}),
        ("hash is -1", {"voxlens_options": [7, 0, -1, HALF, 1, 1]}),
        ("max_load_factor", {"voxlens_options": [7, 0, 0, -1, 1, 1]}),
        ("holds a HashSet", {"n_values": [0]}),
    ],
    ids=str,
)
def test_entries_that_do_not_fit_together(path, message, changes):
    rewrite(path, **changes)
    with pytest.raises(ValueError, match=rf"table\.npz.*{message}"):
        vx.HashMap.load(path)


def test_several_value_arrays_come_as_a_list_whatever_the_file_says(path):
    rewrite(path, voxlens_options=[7, 0, 0, HALF, 1, 0])
    assert len(vx.HashMap.load(path).items()[1]) == 2


@pytest.mark.parametrize("damage", [b"(4000000000,)", b"(4000000000,("])
def test_a_header_is_not_believed(path, damage):
    header = io.BytesIO()
    claim = {"descr": "<i4", "fortran_order": False, "shape": (4_000_000_000,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("key.npy", header.getvalue().replace(b"(4000000000,)", damage))
    with pytest.raises(ValueError, match=r"table\.npz"):
        vx.HashSet.load(path)


def test_load_unpickles_nothing(path, tmp_path):
    class LeavesAMark:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "mark"),)

    rewrite(path, value_001=np.array([LeavesAMark()] * 3))
    with pytest.raises(ValueError, match="value_001"):
        vx.HashMap.load(path)
    assert not (tmp_path / "mark").exists()


def test_a_missing_file_or_folder_is_an_oserror(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        vx.HashMap.load(tmp_path / "absent.npz")
    with pytest.raises(OSError, match="absent"):
        example().save(tmp_path / "absent" / "table.npz")


def test_a_save_that_fails_leaves_the_old_file(path, monkeypatch):
    def fill_the_disk(stream, **entries):
        stream.write(b"PK")
        raise OSError("no space left")

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        example().save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
