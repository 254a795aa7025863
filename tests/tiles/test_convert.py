"""`convert_tiles`: what the output holds, for every format and for tiles."""

import errno
import os
import resource
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest

import voxlens as vx
from voxlens.cloud import same_crs

pytest.importorskip("laspy")

UTM = "EPSG:25832"
SUFFIXES = ["las", "laz", "ply", "pcd", "csv", "npz"]
REAL_SCANS = [
    *("autzen_trim.laz", "extrabytes.las", "mvk_thin.las", "nebraska_1_4.las", "bmx_2010.las"),
    *("autzen_bmx.txt", "autzen.pts", "autzen_utm.pcd", "sweep_source.ply", "two_scans.e57"),
]


@pytest.fixture(autouse=True)
def small_chunks_in_a_new_folder(monkeypatch, tmp_path):
    monkeypatch.setattr("voxlens.tiles._reading.CHUNK_SIZE", 5000)
    monkeypatch.setattr("voxlens.tiles.convert._spool.CHUNK_SIZE", 3000)
    monkeypatch.chdir(tmp_path)


def survey(rng, count=12_000, crs=UTM, corner=(500_000, 5_400_000, 100), **metadata):
    """A LAS cloud of 300 x 300 m, whose `gps_time` numbers its points."""
    points = np.round(rng.random((count, 3)) * (300, 300, 20), 2) + corner
    attributes = {
        "gps_time": np.arange(count, dtype=float),
        "classification": rng.integers(0, 10, count, np.uint8),
        "withheld": (np.arange(count) % 100 == 0).astype(np.uint8),
    }
    header = {"point_format": 1, "scales": [0.01] * 3, "offsets": list(corner)}
    return vx.PointCloud(points, attributes, crs, metadata=header | metadata)


def saved(name, cloud):
    with warnings.catch_warnings(action="ignore"):
        vx.write(name, cloud)
    return vx.read(name)


def joined(paths):
    cloud = vx.concatenate([vx.read(path) for path in paths])
    return cloud[np.argsort(cloud["gps_time"], kind="stable")]


def assert_same(found, expected, atol=0):
    np.testing.assert_allclose(found.points, expected.points, rtol=0, atol=atol)
    assert list(found.attributes) == list(expected.attributes)
    for name, values in expected.attributes.items():
        np.testing.assert_array_equal(found[name], values, name, strict=True)


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("suffix", ["laz", "ply", "pcd", "csv", "npz"])
@pytest.mark.parametrize("name", REAL_SCANS)
def test_a_real_scan_gives_the_file_that_write_gives(scan_path, name, suffix):
    if name.endswith("e57"):
        pytest.importorskip("pye57")
    with warnings.catch_warnings(record=True, action="always") as of_write:
        vx.write(f"a.{suffix}", cloud := vx.read(scan_path(name)))
    expected = Path(f"a.{suffix}").read_bytes()
    with warnings.catch_warnings(record=True, action="always") as of_convert:
        result = vx.convert_tiles(scan_path(name), f"a.{suffix}", overwrite=True)
    assert result == ([Path(f"a.{suffix}")], len(cloud), cloud.crs)
    assert Path(f"a.{suffix}").read_bytes() == expected
    assert {str(w.message) for w in of_convert} == {str(w.message) for w in of_write}


@pytest.mark.parametrize("name", ["topography.laz", "autzen_trim.laz", "extrabytes.las"])
def test_a_real_scan_is_the_same_after_tiling_and_joining(scan_path, name):
    cloud = vx.read(scan_path(name))
    vx.convert_tiles(scan_path(name), "tiles", tile_size=np.ptp(cloud["x"]) // 3)
    vx.convert_tiles("tiles/*.laz", "whole.laz")
    again = vx.read("whole.laz")
    assert (again.crs, again.metadata) == (cloud.crs, cloud.metadata)
    assert_same(*(c[np.lexsort([*c.points.T, c["gps_time"]])] for c in (again, cloud)))


@pytest.mark.parametrize(("suffix", "portable"), [("laz", False), ("ply", False), ("pcd", True)])
def test_the_last_chunk_decides_the_header_too(rng, suffix, portable):
    count = 12_000
    dark = rng.random((count, 3))
    attributes = {"colors": dark, "intensity": np.zeros(count), "user_data": np.ones(count)}
    attributes |= {"serial": np.arange(count), "classification": np.ones(count, int)}
    attributes |= {"gps_time": np.zeros(count, int), "note": np.full(count, "a")}
    cloud = vx.PointCloud(rng.random((count, 3)), attributes)
    cloud.points[-1], cloud["colors"][-2], cloud["intensity"][-3] = 9000, 200, 0.5
    cloud["serial"][-4], cloud["classification"][-5], cloud["user_data"][-6] = 2**40, 300, np.nan
    cloud["gps_time"][-7:-5] = 2**53 + 1, 2**60
    warnings.simplefilter("ignore")
    vx.write("in.npz", cloud)
    vx.write(f"whole.{suffix}", cloud, portable=portable)
    vx.convert_tiles("in.npz", f"out.{suffix}", portable=portable)
    assert Path(f"out.{suffix}").read_bytes() == Path(f"whole.{suffix}").read_bytes()


def test_all_tiles_share_their_point_format_and_range_of_colours():
    attributes = {"colors": [[1.0, 0, 0], [255, 0, 0]], "classification": [2, 64]}
    metadata = {"point_format": 2}
    vx.write("in.npz", vx.PointCloud([[1, 1, 0], [15, 1, 0]], attributes, metadata=metadata))
    dark, bright = map(vx.read, vx.convert_tiles("in.npz", "tiles", tile_size=10).paths)
    assert (dark["colors"][0, 0], bright["colors"][0, 0]) == (257, 65535)
    assert dark.metadata["point_format"] == bright.metadata["point_format"] == 7


@pytest.mark.parametrize(
    ("out", "to_crs"),
    [*((f"a.{each}", None) for each in SUFFIXES), ("a.las", 25833), ("tiles", None)],
)
def test_memory_does_not_follow_the_survey(rng, out, to_crs):
    warnings.simplefilter("ignore")
    options = {"to_crs": to_crs, "overwrite": True, "tile_size": 200 if out == "tiles" else None}
    peaks = []
    for count in (10, 40_000, 160_000):  # the first loads the libraries
        vx.write("in.las", survey(rng, count))
        tracemalloc.start()
        vx.convert_tiles("in.las", out, **options)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.25 * peaks[1]


def test_other_scales_and_offsets_are_joined_exactly(rng):
    parts = [saved("a.las", survey(rng, 50))]
    cloud = survey(rng, 50, corner=(900_000.0004, 5_400_000, 3), scales=[0.01, 0.00025, 0.004])
    parts.append(saved("b.las", cloud))
    vx.convert_tiles(["a.las", "b.las"], "out.laz")
    assert vx.read("out.laz").metadata["scales"] == [0.0004, 0.00025, 0.002]
    assert_same(vx.read("out.laz"), vx.concatenate(parts), atol=2e-9)


def test_offsets_that_share_no_scale_are_rounded_with_a_warning(rng):
    parts = [saved("a.las", survey(rng, 50))]
    parts.append(saved("b.las", survey(rng, 50, corner=(500_000 + 1 / 3, 5_400_000, 100))))
    with pytest.warns(UserWarning, match="x is rounded to 1e-06"):
        vx.convert_tiles(["a.las", "b.las"], "out.laz")
    assert_same(vx.read("out.laz"), vx.concatenate(parts), atol=5.1e-7)


def test_the_scales_in_an_npz_do_not_round_points_that_have_moved(rng):
    cloud = survey(rng)
    vx.write("same.npz", cloud)
    cloud.points[-1] += 0.0012
    vx.write("moved.npz", cloud)
    for name, scale in (("same", 0.01), ("moved", 1e-6)):
        vx.convert_tiles(f"{name}.npz", f"{name}.laz")
        assert vx.read(f"{name}.laz").metadata["scales"] == [scale] * 3


def test_an_extra_dimension_with_other_scales_keeps_its_values(rng):
    for name, scale, value in (("a.las", 0.1, 1.5), ("b.las", 0.001, 1.234)):
        stored = {"name": "depth", "dtype": "int16", "shape": [], "description": ""}
        stored |= {"scales": [scale], "offsets": [0.0], "no_data": [0]}
        cloud = survey(rng, 2, extra_dimensions={"depth": [stored]})
        cloud["depth"] = [value, 0]
        vx.write(name, cloud)
    vx.convert_tiles("?.las", "out.laz")
    cloud = vx.read("out.laz")
    np.testing.assert_allclose(cloud["depth"], [1.5, 0, 1.234, 0], rtol=1e-15)
    assert cloud.metadata["extra_dimensions"]["depth"][0]["no_data"] == [0]


def test_other_point_formats_are_refused_with_a_remedy_that_works(rng):
    new = survey(rng, 50, point_format=6)
    new["classification"][-1] = 64
    parts = saved("a.las", survey(rng, 50, point_format=3)), saved("b.las", new)
    with pytest.raises(ValueError, match=r"b\.las differs.*--attributes \S+ ") as refusal:
        vx.convert_tiles("?.las", "out.laz")
    shared = str(refusal.value).split("--attributes ")[1].split()[0].split(",")
    vx.convert_tiles("?.las", "out.laz", attributes=shared)
    cloud = vx.read("out.laz")
    assert "colors" not in cloud
    for name in shared:
        np.testing.assert_array_equal(cloud[name], np.concatenate([part[name] for part in parts]))


def test_other_clocks_are_refused_with_a_remedy(rng):
    vx.write("a.las", survey(rng, 5))
    vx.write("b.las", survey(rng, 5, global_encoding=1))
    with pytest.raises(ValueError, match=r"GPS week time.*--attributes"):
        vx.convert_tiles("?.las", "out.laz")


def test_what_later_headers_say_is_not_lost_in_silence(rng):
    record = {"user_id": "vendor", "record_id": 1, "description": "", "data": b"calibration"}
    vx.write("a.las", survey(rng, 5, file_source_id=1))
    vx.write("b.las", survey(rng, 5, file_source_id=2, vlrs=[record]))
    with pytest.warns(UserWarning, match=r"a\.las, and not the other file_source_id, vlrs.*b\.las"):
        vx.convert_tiles("?.las", "out.laz")
    assert vx.read("out.laz").metadata["file_source_id"] == 1


def test_withheld_points_are_left_out_only_with_their_flag(rng):
    cloud = saved("in.las", survey(rng))
    assert vx.convert_tiles("in.las", "all.npz").points == len(cloud)
    with pytest.warns(UserWarning, match="120 withheld points left out"):
        vx.convert_tiles("in.las", "some.npz", attributes=["gps_time"])
    kept = vx.read("some.npz")
    assert list(kept.attributes) == ["gps_time"]
    np.testing.assert_array_equal(kept["gps_time"], cloud["gps_time"][cloud["withheld"] == 0])


def test_points_that_are_not_finite_are_counted_where_they_cannot_be_kept():
    vx.write("in.ply", [[1, 2, 3], [np.nan, 0, 0], [0, 0, np.inf]])
    assert vx.convert_tiles("in.ply", "a.pcd", portable=True).points == 3
    for out, size in (("a.laz", None), ("tiles", 5)):
        with pytest.warns(UserWarning, match="2 points left out"):
            [path] = vx.convert_tiles("in.ply", out, tile_size=size).paths
        assert vx.read(path).points.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("options", [{}, {"crs": UTM, "to_crs": 4326}])
def test_an_empty_scan_gives_an_empty_file(suffix, options):
    vx.write("in.laz", np.empty((0, 3)))
    warnings.simplefilter("ignore")
    assert vx.convert_tiles("in.laz", f"a.{suffix}", **options).points == 0
    assert len(vx.read(f"a.{suffix}")) == 0


@pytest.mark.parametrize(
    ("name", "target", "scales"),
    [
        ("chablais.laz", "EPSG:4326", [1e-8, 1e-8, 0.01]),
        ("chablais.laz", "utm", [0.01] * 3),
        ("autzen_trim.laz", "utm", [0.001] * 3),
        ("topography.laz", "EPSG:32619", [0.00025] * 3),
    ],
)
def test_reprojection_is_to_crs_with_scales_for_the_new_unit(scan_path, name, target, scales):
    expected = vx.read(scan_path(name)).to_crs(target)
    result = vx.convert_tiles(scan_path(name), "out.laz", to_crs=target)
    found = vx.read("out.laz")
    assert found.metadata["scales"] == scales
    assert same_crs(found.crs, expected.crs) and result.crs == expected.crs
    assert_same(found, expected, atol=max(scales))
    assert (np.abs(found.points - expected.points) <= 0.5001 * np.array(scales)).all()


def test_a_survey_too_wide_for_its_new_scale_is_rounded_with_a_warning():
    vx.write("in.las", vx.PointCloud([[9, 45, 0], [9, 45.1, 0]], crs="EPSG:4326"))
    vx.write("far.las", vx.PointCloud([[9, 55, 0], [9, 55.1, 0]], crs="EPSG:4326"))
    with pytest.warns(UserWarning, match=r"y more finely than 0\.001"):
        vx.convert_tiles(["in.las", "far.las"], "out.laz", to_crs="utm")
    tiles = vx.convert_tiles(["in.las", "far.las"], "tiles", to_crs="utm", tile_size=1000).paths
    assert {vx.read(tile).metadata["scales"][1] for tile in tiles} == {1e-4}


def test_utm_is_one_zone_for_inputs_in_several(rng):
    # The first file, and the middle of the box around the stray, are in the wrong zones.
    west = saved("a.las", survey(rng, 100, "EPSG:25832", (700_000, 5_400_000, 0)))
    east = survey(rng, 300, "EPSG:25833", (300_000, 5_400_000, 0))
    east.points[0, 0] = -900_000
    east = saved("b.las", east)
    with pytest.raises(ValueError, match=r"its CRS is.*--to-crs"):
        vx.convert_tiles("?.las", "out.laz")
    assert same_crs(vx.convert_tiles("?.las", "out.laz", to_crs="UTM").crs, "EPSG:32633")
    expected = vx.concatenate([west.to_crs(32633), east.to_crs(32633)])
    assert_same(vx.read("out.laz"), expected, atol=0.00501)


def test_crs_only_declares_and_to_crs_needs_one():
    vx.write("in.csv", [[9, 45, 120]])
    vx.convert_tiles("in.csv", "declared.laz", crs="EPSG:4326")
    assert vx.read("declared.laz").points.tolist() == [[9, 45, 120]]
    with pytest.raises(ValueError, match=r"in\.csv has no CRS.*--crs"):
        vx.convert_tiles("in.csv", "a.laz", to_crs="utm")
    vx.convert_tiles("in.csv", "a.laz", crs="EPSG:4326", to_crs="utm")
    assert vx.read("a.laz").points.round().tolist() == [[500_000, 4_982_950, 120]]


def test_height_systems_are_not_mixed_or_dropped_in_silence(rng):
    for name, crs in (("a", f"{UTM}+7837"), ("b", f"{UTM}+5709"), ("c", UTM)):
        vx.write(f"{name}.las", survey(rng, 5, crs))
    with pytest.raises(ValueError, match=r"has heights above.*vertical part"):
        vx.convert_tiles("[ab].las", "out.laz", to_crs="utm")
    with pytest.warns(UserWarning, match="z is still the height above"):
        vx.convert_tiles("a.las", "flat.laz", to_crs="utm")
    with pytest.warns(UserWarning, match=r"c\.las names no height system"):
        vx.convert_tiles("[ac].las", "out.laz", to_crs="EPSG:25833+7837")


@pytest.mark.parametrize("out", ["out.npz", "out.laz"])
def test_normals_and_scanners_follow_a_reprojection(rng, out):
    parts = []
    for name, x in (("a.npz", 700_000), ("b.npz", 701_000)):
        pose = np.eye(4)
        pose[:3, 3] = x, 5_400_000, 100
        attributes = {"scan": np.zeros(5, np.int32), "normals": np.tile([1.0, 0, 0], (5, 1))}
        points = pose[:3, 3] + rng.random((5, 3))
        cloud = vx.PointCloud(points, attributes, UTM, metadata={"poses": [pose.tolist()]})
        parts.append(saved(name, cloud).to_crs(25833))
    vx.convert_tiles("?.npz", out, to_crs=25833)
    found = vx.read(out)
    assert found["scan"].tolist() == [0] * 5 + [1] * 5
    assert found.metadata["poses"] == [part.metadata["poses"][0] for part in parts]
    np.testing.assert_array_equal(found["normals"], np.vstack([p["normals"] for p in parts]))
    assert abs(found["normals"][0, 1]) > 0.05


def test_bounds_are_in_the_outputs_crs_and_include_their_edge(rng):
    cloud = saved("in.las", survey(rng))
    box = (*cloud.points[0, :2], *cloud.points[0, :2] + 100)
    vx.convert_tiles("in.las", "a.laz", bounds=box)
    assert_same(vx.read("a.laz"), vx.read("in.las", bounds=box))
    with pytest.raises(ValueError, match=r"no point lies within.*output's CRS, 'WGS 84'"):
        vx.convert_tiles("in.las", "b.laz", bounds=box, to_crs=4326)
    assert not Path("b.laz").exists()
    box = (9.001, 48.754, 9.003, 48.755)
    vx.convert_tiles("in.las", "all.laz", to_crs=4326)
    assert vx.convert_tiles("in.las", "b.laz", bounds=box, to_crs=4326).points > 100
    assert_same(vx.read("b.laz"), vx.read("all.laz", bounds=box), atol=1e-12)


@pytest.mark.parametrize("name", ["in.las", "in.npz"])
def test_a_point_on_an_edge_is_in_the_tile_that_starts_there(name):
    points = [[x / 10, -0.3, 0] for x in range(-3, 8)]
    metadata = {"scales": [0.01] * 3} if name == "in.las" else {}
    vx.write(name, vx.PointCloud(points, metadata=metadata))
    tiles = vx.convert_tiles(name, "tiles", tile_size=0.1).paths
    assert {tile.name for tile in tiles} == {f"tile_{x:g}_-0.3.laz" for x, _, _ in points}


@pytest.mark.parametrize("to_crs", [None, "EPSG:25833"])
def test_each_point_is_stored_within_one_tile(rng, to_crs):
    cloud = saved("in.las", survey(rng, scales=[0.5] * 3))
    result = vx.convert_tiles("in.las", "tiles", tile_size=100, to_crs=to_crs)
    assert sorted(Path("tiles").iterdir()) == result.paths
    for path in result.paths:
        tile, corner = vx.read(path), [float(each) for each in path.stem.split("_")[1:]]
        assert (tile.points[:, :2] // 100 * 100 == corner).all()
        assert (np.diff(tile["gps_time"]) > 0).all()
    assert_same(joined(result.paths), cloud.to_crs(to_crs or UTM), atol=0.25 if to_crs else 0)


def test_a_stray_makes_one_more_tile_and_costs_no_precision(rng):
    points = np.vstack([rng.random((50, 3)) * 100 + (5e5, 54e5, 0), [[-4e9, 3e38, 0]]])
    vx.write("in.ply", points)
    stray, tile = vx.convert_tiles("in.ply", "tiles", tile_size=100).paths
    np.testing.assert_allclose(vx.read(tile).points, points[:-1], rtol=0, atol=5.1e-7)
    np.testing.assert_allclose(vx.read(stray).points, points[-1:])


def test_there_may_be_more_tiles_than_open_files(rng):
    cloud = saved("in.las", survey(rng))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(int(path.name) for path in Path("/proc/self/fd").iterdir())
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 20, limits[1]))
    try:
        tiles = vx.convert_tiles("in.las", "tiles", tile_size=25).paths
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(tiles) >= 144
    assert_same(joined(tiles), cloud)


def test_a_tile_size_in_the_wrong_unit_is_refused(rng, monkeypatch):
    monkeypatch.setattr("voxlens.tiles.convert._grid._MANY_TILES", 1000)
    vx.write("in.las", survey(rng))
    with pytest.raises(ValueError, match=r"over 1,000 tiles.*Give a larger one"):
        vx.convert_tiles("in.las", "tiles", tile_size=0.01)


def test_overwrite_replaces_all_tiles_and_nothing_else(rng):
    vx.write("in.las", survey(rng, 500))
    vx.convert_tiles("in.las", "tiles", tile_size=100)
    Path("tiles/notes.txt").write_text("mine")
    before = everything()
    with pytest.raises(FileExistsError, match="--overwrite"):
        vx.convert_tiles("in.las", "tiles", tile_size=1000)
    for out, size in (("tiles", 1000), ("tiles/tile_500000_5400000.laz", None)):
        with pytest.raises(ValueError, match="one of the inputs"):
            vx.convert_tiles("tiles/*.laz", out, tile_size=size, overwrite=True)
    assert everything() == before
    vx.convert_tiles("in.las", "tiles", tile_size=1000, overwrite=True)
    assert {path.name for path in Path("tiles").iterdir()} == {
        "notes.txt",
        "tile_500000_5400000.laz",
    }


@pytest.mark.parametrize("out", ["a.laz", "a.ply", "a.npz", "a.csv", "tiles", "new/tiles"])
@pytest.mark.parametrize("fault", ["damage", "interrupt", "full disk"])
def test_a_failure_changes_nothing(rng, monkeypatch, out, fault):
    warnings.simplefilter("ignore")
    options = {"tile_size": 100 if "tiles" in out else None, "overwrite": True}
    vx.write("in0.laz", survey(rng, 10))
    vx.write("in1.laz", survey(rng))
    if out != "new/tiles":
        vx.convert_tiles("in0.laz", out, **options)
    if fault == "damage":
        Path("in1.laz").write_bytes(Path("in1.laz").read_bytes()[:-3000])
    before, limits = everything(), resource.getrlimit(resource.RLIMIT_FSIZE)

    def interrupt(_):
        raise KeyboardInterrupt

    if fault == "interrupt":
        monkeypatch.setattr(os, "fsync", interrupt)
    expected = {"damage": ValueError, "interrupt": KeyboardInterrupt, "full disk": OSError}
    try:
        if fault == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
        with pytest.raises(expected[fault]) as failure:
            vx.convert_tiles("in?.laz", out, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert everything() == before
    assert {"damage": "in1.laz", "interrupt": "", "full disk": out}[fault] in str(failure.value)


def test_tiles_that_cannot_all_arrive_leave_the_old_ones(rng, monkeypatch):
    vx.write("in.las", survey(rng, 500))
    vx.convert_tiles("in.las", "tiles", tile_size=200, to_crs=25833)
    before, rename = everything(), Path.rename

    def failing(source, target):
        if Path(target).name == "tile_500100_5400100.laz":
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    with pytest.raises(OSError, match="No space"):
        vx.convert_tiles("in.las", "tiles", tile_size=100, overwrite=True)
    assert everything() == before
