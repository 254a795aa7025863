import csv
import errno
import io
import json
import os
import stat

import numpy as np
import pytest

from voxlens.cloud import PointCloud
from voxlens.io import _columns, read, read_chunks, write

pytest.importorskip("laspy")
pytest.importorskip("pyarrow")

SUFFIXES = [".las", ".laz", ".ply", ".pcd", ".csv", ".npz"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_round_trip(survey, tmp_path, assert_same, suffix):
    path = tmp_path / f"relevé du site{suffix.upper()}"
    write(str(path), survey)
    tolerance = 1e-9 if ".la" in suffix else 0
    assert_same(read(path), survey, dtypes=suffix != ".csv", tolerance=tolerance)
    chunks = list(read_chunks(path, 128))
    assert [len(chunk) for chunk in chunks] == [128, 128, 44]
    assert_same(chunks[1], read(path)[128:256])
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_map_coordinates_stay_in_their_voxels(tmp_path, suffix):
    write(tmp_path / f"a{suffix}", [[500000.01, 4900000.01, 0], [500000.01, 4900000.06, 0]])
    assert len(np.unique(np.floor(read(tmp_path / f"a{suffix}").points / 0.05), axis=0)) == 2


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_points(survey, tmp_path, suffix):
    write(tmp_path / f"a{suffix}", survey[[]])
    for cloud in [read(tmp_path / f"a{suffix}"), *read_chunks(tmp_path / f"a{suffix}")]:
        assert cloud.points.shape == cloud["colors"].shape == (0, 3)


@pytest.mark.parametrize("suffix", SUFFIXES[2:])
def test_non_finite_and_extreme_values(tmp_path, assert_same, suffix):
    points = [[np.nan] * 3, [np.inf, -np.inf, 5e-324], [1.7e308, -0.0, 1 / 3]]
    cloud = PointCloud(points, {"whole": [1.0, 2.0, 3.0]})
    write(tmp_path / f"a{suffix}", cloud)
    assert_same(read(tmp_path / f"a{suffix}"), cloud)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "u4", "i8", "u8", "f2", "f4"])
def test_every_numeric_dtype_keeps_its_values(tmp_path, suffix, dtype):
    largest = np.iinfo(dtype).max if np.dtype(dtype).kind in "iu" else 0.1
    cloud = PointCloud(np.zeros((2, 3)), {"value": np.array([0, largest], dtype)})
    if suffix == ".ply" and dtype in ("i8", "u8"):
        with pytest.warns(UserWarning, match="'value'.*rounded"):
            write(tmp_path / "a.ply", cloud)
        cloud["value"][1] = 2**31 + 1
    write(tmp_path / f"a{suffix}", cloud)
    assert read(tmp_path / f"a{suffix}")["value"].tolist() == cloud["value"].tolist()


@pytest.mark.parametrize(
    ("suffix", "lost"),
    [
        (".ply", ["CRS", "metadata.*operator", "'note'", "'two words'", "shape.*'matrix'", "'x'"]),
        (".pcd", ["CRS", "metadata.*operator", "'note'", "'two words'", "shape.*'matrix'", "'x'"]),
        (".csv", ["CRS", "metadata.*operator", "shape.*'matrix'", "'x'"]),
        (".las", ["metadata.*operator", "'note'", "shape.*'matrix'", "'x'"]),
    ],
)
def test_one_warning_names_what_is_lost(tmp_path, suffix, lost):
    attributes = {"note": ["a"], "two words": [1], "matrix": np.ones((1, 2, 2)), "x": [9]}
    cloud = PointCloud([[1, 2, 3]], attributes, 'LOCAL_CS["site"]', metadata={"operator": "me"})
    with pytest.warns(UserWarning) as caught:
        write(tmp_path / f"a{suffix}", cloud)
    [warning] = caught
    assert warning.filename == __file__
    for pattern in lost:
        assert pytest.RaisesExc(UserWarning, match=pattern).matches(warning.message)
    back = read(tmp_path / f"a{suffix}")
    assert (back.points[0, 0], back["extra_x"][0], back["matrix"].shape) == (1, 9, (1, 4))


def test_npz_holds_everything(tmp_path, assert_same):
    attributes = {
        "note": ["a", "é"],
        "points": [1j, 2],
        "file": np.ones((2, 2, 2), ">f4"),
        "a/b": np.array([1, 2], "datetime64[s]"),
    }
    cloud = PointCloud([[1, 2], [3, 4]], attributes, 'X["é"]', metadata={"a": [b"\xff", None]})
    write(tmp_path / "a.npz", cloud)
    back = read(tmp_path / "a.npz")
    assert_same(back, cloud)
    assert (back.crs, back.metadata) == (cloud.crs, cloud.metadata)
    assert np.load(tmp_path / "a.npz")["points"].tolist() == [[1, 2], [3, 4]]


def test_npz_layout_1_reads_and_a_later_one_is_refused(tmp_path):
    def save(version):
        metadata = {"data": {"$bytes": "AAE="}}
        fields = {"version": version, "attributes": {"a": "b"}, "crs": "W[]", "metadata": metadata}
        manifest = np.frombuffer(json.dumps(fields).encode(), np.uint8)
        np.savez(tmp_path / "a.npz", voxlens=manifest, points=np.ones((1, 3)), b=[5])
        return tmp_path / "a.npz"

    cloud = read(save(1))
    assert (cloud["a"].tolist(), cloud.crs, cloud.metadata) == ([5], "W[]", {"data": b"\0\1"})
    with pytest.raises(ValueError, match=r"version 2; expected 1 or less\. Upgrade"):
        read(save(2))


def test_csv_text_stays_text_in_a_spreadsheet(tmp_path, assert_same):
    names = ["=1+1", "+a", "-a", "@sum(a1)", "'=own", "2024", "1e5", "mar-1", 'a,"b";=c', "höhe"]
    notes = ["=cmd()", "'=own", 'two\nlines, "quoted"', "", "-"]
    cloud = PointCloud(np.ones((5, 3)), {name: np.arange(5) for name in names} | {"note": notes})
    write(tmp_path / "a.csv", cloud)
    header, *rows = csv.reader(io.StringIO((tmp_path / "a.csv").read_text("utf-8-sig")))
    assert header[3:11] == [f"'{name}" for name in names[:8]]
    assert [row[-1] for row in rows] == ["'=cmd()", "''=own", notes[2], "", "'-"]
    assert_same(read(tmp_path / "a.csv"), cloud)


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_open3d_reads_what_is_written(tmp_path, suffix):
    open3d = pytest.importorskip("open3d")
    normals = np.eye(3, dtype=np.float32)
    cloud = PointCloud(
        normals * 5, {"normals": normals, "colors": np.arange(9, dtype="u1").reshape(3, 3)}
    )
    write(tmp_path / f"a{suffix}", cloud)
    theirs = open3d.t.io.read_point_cloud(str(tmp_path / f"a{suffix}")).point
    np.testing.assert_array_equal(theirs.positions.numpy(), cloud.points)
    np.testing.assert_array_equal(theirs.colors.numpy(), cloud["colors"])
    np.testing.assert_array_equal(theirs.normals.numpy(), normals)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_an_interrupted_write_leaves_the_old_file(survey, saved, monkeypatch, failure):
    def write_half(stream, *_):
        stream.write(b"half")
        raise failure

    path = saved("a.ply", "old")
    monkeypatch.setattr(_columns, "write_records", write_half)
    with pytest.raises(type(failure)):
        write(path, survey)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


def test_a_warning_made_an_error_leaves_the_old_file(survey, saved):
    path, survey.crs = saved("a.ply", "old"), "W[]"
    with pytest.raises(UserWarning):
        write(path, survey)
    assert path.read_text() == "old"


@pytest.mark.parametrize("has_links", [True, False])
def test_overwrite_false_also_spares_a_file_made_meanwhile(
    survey, tmp_path, monkeypatch, has_links
):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links")

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    write(tmp_path / "a.ply", survey, overwrite=False)
    with pytest.raises(FileExistsError, match=r"a\.ply"):
        write(tmp_path / "a.ply", survey[:1], overwrite=False)
    assert len(read(tmp_path / "a.ply")) == 300

    monkeypatch.setattr(os, "fsync", lambda _: (tmp_path / "b.ply").write_text("theirs"))
    with pytest.raises(FileExistsError, match=r"b\.ply"):
        write(tmp_path / "b.ply", survey, overwrite=False)
    assert (tmp_path / "b.ply").read_text() == "theirs" and len(list(tmp_path.iterdir())) == 2


def test_links_and_permissions_survive(survey, saved, tmp_path):
    real = saved("real.ply", "old")
    real.chmod(0o640)
    (tmp_path / "link.ply").symlink_to(real)
    write(tmp_path / "link.ply", survey)
    assert len(read(real)) == 300 and stat.S_IMODE(real.stat().st_mode) == 0o640


def test_bad_destinations_are_named(survey, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/a\.ply"):
        write(tmp_path / "absent" / "a.ply", survey)
    with pytest.raises(ValueError, match=r"'\.obj'.*\.las"):
        write(tmp_path / "a.obj", survey)
    with pytest.raises(ValueError, match=r"\(300, 2\)"):
        write(tmp_path / "a.ply", survey.points[:, :2])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.copc.laz", "a.COPC.LAZ", "a.copc"])
def test_a_copc_name_is_refused_before_anything_is_touched(survey, saved, name):
    path, clouds = saved(name, "old"), iter([survey])
    with pytest.raises(ValueError, match=r"does not write COPC.*use \.laz"):
        write(path, clouds)
    assert path.read_text() == "old" and next(clouds) is survey


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("bare", [False, True])
def test_a_generator_may_refill_its_arrays(tmp_path, suffix, bare):
    def refilled():
        cloud = PointCloud(np.empty((2, 3)), {"step": np.empty(2, np.int32)})
        for step in range(3):
            cloud.points[:] = cloud["step"][:] = step
            yield cloud.points if bare else cloud

    write(tmp_path / f"a{suffix}", refilled())
    back = read(tmp_path / f"a{suffix}")
    assert back["x"].tolist() == [0, 0, 1, 1, 2, 2]
    assert bare or back["step"].tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("container", [iter, list])
@pytest.mark.parametrize("dtypes", ["fd", "df", "ffdf"])
def test_float32_and_float64_points_join_without_loss(tmp_path, suffix, container, dtypes):
    values = {"f": [500000.5, 4900000.5, 0.25], "d": [500000.01, 4900000.21, 0.1]}
    clouds = [
        PointCloud(np.array([values[dtype]] * 3, dtype), {"colors": np.full((3, 3), i, "u1")})
        for i, dtype in enumerate(dtypes)
    ]
    write(tmp_path / f"a{suffix}", container(clouds))
    back = read(tmp_path / f"a{suffix}")
    expected = np.repeat([values[dtype] for dtype in dtypes], 3, axis=0)
    np.testing.assert_allclose(back.points, expected, rtol=0, atol=1e-9 * (".la" in suffix))
    assert back["colors"][::3, 0].astype("u1").tolist() == list(range(len(dtypes)))


def test_a_list_of_arrays_is_joined(tmp_path):
    write(tmp_path / "a.ply", [np.zeros((2, 3)), np.ones((1, 3))])
    assert read(tmp_path / "a.ply")["x"].tolist() == [0, 0, 1]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtypes", ["fd", "df"])
def test_float32_and_float64_attributes_join_without_loss(tmp_path, suffix, dtypes):
    times = {"f": 245380.5, "d": 245380.782}
    clouds = (PointCloud([[0, 0, 0]], {"gps_time": np.array([times[t]], t)}) for t in dtypes)
    write(tmp_path / f"a{suffix}", clouds)
    assert read(tmp_path / f"a{suffix}")["gps_time"].tolist() == [times[t] for t in dtypes]
