import tracemalloc

import numpy as np
import pytest

from voxlens.cloud import PointCloud
from voxlens.io import read, read_chunks, write

TABLE = np.random.default_rng(0).normal(size=(40, 5)).astype(np.float32)


@pytest.mark.parametrize(
    "table",
    [TABLE, TABLE[:, :3], np.asfortranarray(TABLE), TABLE.astype(">f4"), TABLE.reshape(8, 5, 5)],
)
def test_npy_tables(tmp_path, table):
    np.save(tmp_path / "a.npy", table)
    cloud = read(tmp_path / "a.npy")
    np.testing.assert_array_equal(cloud.points, TABLE[:, :3], strict=True)
    assert list(cloud.attributes) == ["column_4", "column_5"][: table.shape[-1] - 3]
    *_, last = read_chunks(tmp_path / "a.npy", 33)
    np.testing.assert_array_equal(last.points, TABLE[33:, :3])


def test_npy_fields_may_have_any_letters(tmp_path):
    with pytest.warns(UserWarning, match="format 3"):
        np.save(tmp_path / "a.npy", np.rec.fromarrays(TABLE.T[:4], names="x,y,z,λ"))
    np.testing.assert_array_equal(read(tmp_path / "a.npy")["λ"], TABLE[:, 3])


def test_an_empty_npy_is_read_and_a_damaged_one_is_refused(tmp_path):
    np.save(path := tmp_path / "a.npy", TABLE[:0])
    assert len(read(path)) == 0
    np.save(path, TABLE)
    data = path.read_bytes()
    huge = data.replace(b"(40, 5), }" + b" " * 17, b"(%d, 5), }" % 2**62)
    for damaged in (data[:-1], data[:40], data + b"more", data.replace(b"(40,", b"(-4,"), huge):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"a\.npy: .*(cut off|more bytes follow)"):
            read(path)


def test_npy_columns_and_fields(tmp_path):
    np.save(tmp_path / "a.npy", TABLE)
    cloud = read(tmp_path / "a.npy", columns=["Time", "z", "_", "x", "y"])
    np.testing.assert_array_equal(cloud.points, TABLE[:, [3, 4, 1]])
    assert list(cloud.attributes) == ["time"]
    np.save(tmp_path / "a.npy", np.rec.fromarrays(TABLE.T, names="X,Y,Z,Label,label"))
    assert list(read(tmp_path / "a.npy").attributes) == ["label", "extra_label"]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[{}, 1, 2]], object), "pickled"),
        (np.zeros((3, 500)), r"shape \(3, 500\)"),
        (np.zeros((4, 500)), r"shape \(4, 500\).*columns="),
        (np.zeros((3, 48, 64)), r"shape \(3, 48, 64\).*columns="),
        (np.zeros(9), r"shape \(9,\)"),
        (np.zeros((4, 3), complex), "complex128"),
    ],
)
@pytest.mark.parametrize("save", [np.save, np.savez])
def test_arrays_that_are_not_points(tmp_path, array, message, save):
    save(tmp_path / "a", array)
    [path] = tmp_path.iterdir()
    with pytest.raises(ValueError, match=f"{path.name}: .*({message}|expected points)"):
        read(path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "entries",
    [{"xyz": np.asfortranarray(TABLE[:, :3])}, dict(zip("XYZ", TABLE.T, strict=False))],
)
def test_other_programs_npz(tmp_path, save, entries):
    save(tmp_path / "a.npz", rgb=TABLE[:, 2:], Label=np.arange(40), pose=np.eye(4), **entries)
    with pytest.warns(UserWarning, match="'pose'"):
        cloud = read(tmp_path / "a.npz")
    np.testing.assert_array_equal(cloud.points, TABLE[:, :3], strict=True)
    np.testing.assert_array_equal(cloud["colors"], TABLE[:, 2:])
    assert list(cloud.attributes) == ["colors", "label"]


def test_kitti_and_nuscenes(saved):
    sweep = TABLE.copy()
    sweep[:, 4] = np.arange(40) % 32
    kitti = read(saved("a.bin", sweep[:, :4].tobytes()))
    nuscenes = read(saved("a.PCD.bin", sweep.tobytes()))
    for cloud in (kitti, nuscenes):
        np.testing.assert_array_equal(cloud.points, TABLE[:, :3], strict=True)
        np.testing.assert_array_equal(cloud["intensity"], TABLE[:, 3])
    np.testing.assert_array_equal(nuscenes["ring"], sweep[:, 4])

    with pytest.raises(ValueError, match=r"a\.bin: .*cut off"):
        read(saved("a.bin", sweep.tobytes()[:-4]))
    with pytest.raises(ValueError, match=r"end in \.pcd\.bin"):
        read(saved("a.bin", sweep.tobytes()))
    assert len(read(saved("a.bin", sweep.tobytes()), columns=["x", "y", "z", "_", "_"])) == 40


@pytest.mark.parametrize("suffix", [".las", ".ply", ".pcd", ".npz", ".csv"])
def test_memory_follows_the_chunk_and_the_cloud(tmp_path, suffix):
    pytest.importorskip("laspy")
    pytest.importorskip("pyarrow")
    rows = 1_000_000
    cloud = PointCloud(
        np.arange(3 * rows).reshape(-1, 3) % 1000, {"intensity": np.arange(rows) % 9}
    )
    write(tmp_path / f"a{suffix}", cloud)
    tracemalloc.start()
    try:
        assert sum(map(len, read_chunks(tmp_path / f"a{suffix}", 10_000))) == rows
        streaming = tracemalloc.get_traced_memory()[1]
        cloud = read(tmp_path / f"a{suffix}")
        whole = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    own = cloud.points.nbytes + sum(values.nbytes for values in cloud.attributes.values())
    if suffix == ".csv" and np.lib.NumpyVersion(np.__version__) >= "2.6.0":
        whole -= cloud.points.nbytes  # they shrink in place, and NumPy traces both sizes at once
    assert streaming < own / 2 and whole < 2 * own


def test_arguments_are_checked_at_the_call(saved, survey, tmp_path):
    path = saved("a.bin", TABLE.tobytes())
    with pytest.raises(ValueError, match="chunk_size is 0"):
        read_chunks(path, 0)
    with pytest.raises(TypeError, match=r"chunk_size is 1\.5"):
        read_chunks(path, 1.5)
    with pytest.raises(FileNotFoundError, match="absent"):
        read_chunks(tmp_path / "absent.las")
    with pytest.raises(TypeError, match="columns is 'xyz'"):
        read(path, columns="xyz")
    with pytest.raises(TypeError, match=r"path is \d+; expected a file name"):
        read(3)
    with pytest.raises(ValueError, match=r"'\.ptx'.*\.laz"):
        read(saved("a.ptx", "data"))
    write(tmp_path / "a.ply", survey)
    with pytest.raises(ValueError, match="PLY names its own"):
        read(tmp_path / "a.ply", columns=["x", "y", "z"])


@pytest.mark.parametrize("entry", ["points", "arr_0"])
def test_npz_with_named_fields(tmp_path, entry):
    records = np.rec.fromarrays(TABLE.T[:4], names="X,Y,Z,intensity")
    np.savez(tmp_path / "a.npz", **{entry: records}, label=np.arange(40))
    cloud = read(tmp_path / "a.npz")
    np.testing.assert_array_equal(cloud.points, TABLE[:, :3], strict=True)
    assert list(cloud.attributes) == ["intensity", "label"]


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.bin"])
def test_two_columns_are_read_when_named(tmp_path, name):
    save = {"a.npy": np.save, "a.npz": np.savez, "a.bin": lambda path, table: table.tofile(path)}
    save[name](tmp_path / name, TABLE[:, :2])
    np.testing.assert_array_equal(read(tmp_path / name, columns=["x", "y"]).points, TABLE[:, :2])


@pytest.mark.parametrize("name", ["sweep_source.ply", "kitti/000000.bin"])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("count", [60, 4200])
def test_a_bin_of_another_width_is_refused(scan_path, saved, name, shuffled, count):
    sweep, random = read(scan_path(name)), np.random.default_rng(5)
    rows = random.permutation(len(sweep))[:count] if shuffled else np.arange(count)
    table = np.c_[sweep.points[rows], sweep["intensity"][rows], random.random((count, 8))]
    table = table.astype(np.float32)
    for width in range(3, 13):
        path = saved("a.bin", table[:, :width].tobytes())
        if width == 4:
            np.testing.assert_array_equal(read(path).points, table[:, :3])
        else:
            with pytest.raises(ValueError, match=rf"may have {width} .*columns=\['x', 'y', 'z'"):
                read(path)
        named = read(path, columns=[*"xyz", *"_" * (width - 3)])
        np.testing.assert_array_equal(named.points, table[:, :3])


@pytest.mark.parametrize("name", ["sweep_source.ply", "sweep_target.pcd", "kitti/000003.bin"])
def test_a_bin_of_the_right_width_is_read(scan_path, saved, name):
    sweep, random = read(scan_path(name)), np.random.default_rng(6)
    table = np.c_[sweep.points, sweep["intensity"], np.arange(len(sweep)) % 32].astype(np.float32)
    for count in [1, 30, 120, 840, 5040, 60_480] * 4:  # counts that allow many other widths
        rows = table[random.integers(len(table) - count) :][:count]
        assert len(read(saved("a.bin", rows[:, :4].tobytes()))) == count
        assert len(read(saved("a.pcd.bin", rows.tobytes()))) == count


def test_a_bin_whose_columns_are_all_alike_is_ambiguous(saved):
    cube = np.random.default_rng(7).random((400, 3), np.float32)
    with pytest.raises(ValueError, match=r"may have 3 or 5 or 6 columns.*columns="):
        read(saved("a.bin", cube.tobytes()))


@pytest.mark.parametrize("columns", [None, ["x", "y", "z", "intensity"]])
@pytest.mark.parametrize("dtype", ["f8", "i4", ">f4"])
def test_a_bin_of_another_type_is_refused(saved, dtype, columns):
    with pytest.raises(ValueError, match=r"not seem to be float32.*np\.fromfile"):
        read(saved("a.bin", (TABLE[:, :4] * 100).astype(dtype).tobytes()), columns=columns)
