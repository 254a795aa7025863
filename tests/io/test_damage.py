"""A damaged file gives an error that names it, or a warning, or the points that were written."""

import struct
import tracemalloc
import warnings

import numpy as np
import pytest

from voxlens.io import read, read_chunks, write

pytest.importorskip("laspy")
pytest.importorskip("pyarrow")

OLD_LAS = {"version": "1.2", "point_format": 3}
BINARY = ["a.las", "a.laz", "old.las", "old.laz", "a.ply", "a.pcd", "a.npz"]


@pytest.fixture
def intact(survey, tmp_path):
    def make(name):
        survey.metadata = OLD_LAS if name.startswith("old") else {}
        write(tmp_path / name, survey)
        return (tmp_path / name).read_bytes(), read(tmp_path / name)

    return make


def read_or_none(path):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            cloud = read(path)
        except ValueError as error:
            assert path.name in str(error)
            return None
    assert all(warning.category is UserWarning for warning in caught)
    return None if caught else cloud


@pytest.mark.parametrize("name", BINARY)
def test_every_truncation_is_refused(intact, saved, name):
    data, _ = intact(name)
    lengths = [0, 1, *np.random.default_rng(1).integers(2, [400] * 30 + [len(data)] * 40)]
    # A LAZ file ends in a byte or two of padding, which nothing needs.
    for length in [*lengths, len(data) - (4 if name.endswith("laz") else 1)]:
        path = saved(name, data[:length])
        for reader in (read, lambda path: list(read_chunks(path, 100))):
            with pytest.raises(ValueError, match=name):
                reader(path)


def test_a_truncated_csv_never_changes_a_point(intact, saved):
    data, whole = intact("a.csv")
    for length in np.random.default_rng(2).integers(0, len(data), 60):
        if (cloud := read_or_none(saved("a.csv", data[:length]))) is not None:
            np.testing.assert_array_equal(cloud.points, whole.points[: len(cloud)])


@pytest.mark.parametrize("name", [*BINARY, "a.csv"])
def test_header_changes_never_give_other_points(intact, saved, name):
    data, whole = intact(name)
    if ".la" in name:
        (end,) = struct.unpack_from("<I", data, 96)
        # Scales and offsets can change by less than the header's bounds reveal.
        places = [*range(131), *range(179, 440), *range(end - 70, end + 8 * name.endswith("z"))]
        places += range(len(data) - 16, len(data)) if name.endswith("z") else []
    elif name == "a.npz":
        places = [*range(500), *range(len(data) - 600, len(data))]
    else:
        last = {"a.ply": b"end_header\n", "a.pcd": b"binary\n", "a.csv": b"\n"}[name]
        places = range(data.index(last) + len(last))
    random = np.random.default_rng(3)
    refused = 0
    tracemalloc.start()
    try:
        for place in random.choice(places, 80):
            changed = bytearray(data)
            changed[place] = random.choice([0, 255, ord("9"), data[place] ^ 1, data[place] ^ 128])
            cloud = read_or_none(saved(name, changed))
            refused += cloud is None
            if cloud is not None:
                np.testing.assert_array_equal(cloud.points, whole.points, f"byte {place}")
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert refused > 5


@pytest.mark.parametrize("name", BINARY[:4])
@pytest.mark.parametrize("count", [0, 299, 301, 4_000_000_000])
def test_a_wrong_las_count_is_refused(intact, saved, name, count):
    data = bytearray(intact(name)[0])
    struct.pack_into("<I", data, 107 if name.startswith("old") else 247, count)
    with pytest.raises(ValueError, match=f"{name}: .*{count:,} points"):
        read(saved(name, data))


def test_a_changed_las_scale_warns(intact, saved):
    data = bytearray(intact("a.las")[0])
    struct.pack_into("<d", data, 131, 0.01)
    with pytest.warns(UserWarning, match="x runs from .* outside the header's"):
        read(saved("a.las", data))


@pytest.mark.parametrize("content", ["a.laz", "a.ply", "a.pcd", "a.npz", "a.csv"])
@pytest.mark.parametrize("label", ["b.las", "b.ply", "b.pcd", "b.npz", "b.npy", "b.xyz", "b.bin"])
def test_a_mislabelled_file_is_refused(intact, saved, content, label):
    data, whole = intact(content)
    if (content[2:], label[2:]) in [("laz", "las"), ("csv", "xyz"), (label[2:], label[2:])]:
        np.testing.assert_array_equal(read(saved(label, data)).points, whole.points)
    else:
        with pytest.raises(ValueError, match=label):
            read(saved(label, data[: len(data) // 16 * 16]))
