"""`compare_tiles` against `m3c2` of the whole surveys, and what it reads, keeps and refuses."""

import struct
import tracemalloc

import numpy as np
import pytest

import voxlens as vx
from landscapes import village, wkt, write_parts, write_strips, write_tiles
from survey_cases import loopback_cluster, scratch_in, tiles_in
from voxlens.analysis import CHANGE_NAMES
from voxlens.tiles import _blocks, _reading
from voxlens.tiles.compare import _call

CORNER = np.array([500_000, 4_900_000, 0])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def surveys(rng):
    """60 m square. The later one is higher in the east."""
    before, after = village(rng, 60, 4), village(rng, 60, 5)
    after.points[after["x"] > CORNER[0] + 30, 2] += 0.5
    return before, after


@pytest.fixture
def tiled(surveys, tmp_path):
    before, after = surveys
    return write_tiles(before, tmp_path / "before", 4), write_tiles(after, tmp_path / "after", 3)


@pytest.fixture
def decoded(monkeypatch):
    """The files that are streamed from now on."""
    paths, read_chunks = [], _reading.read_chunks
    monkeypatch.setattr(
        _reading,
        "read_chunks",
        lambda path, *a, **k: paths.append(path) or read_chunks(path, *a, **k),
    )
    return paths


def joined(paths):
    """Only what a comparison takes of the tiles, which may differ in all else."""
    clouds = [vx.read(path) for path in paths]
    names = [name for name in ("classification", "withheld") if all(name in c for c in clouds)]
    return vx.concatenate(vx.PointCloud(c.points, {n: c[n] for n in names}, c.crs) for c in clouds)


def assert_no_seam(before, after, outputs, radius=1, **options):
    expected = vx.m3c2(joined(before), joined(after), radius, **options)
    assert expected["significant"].any()
    written = [vx.read(path) for path in outputs]
    for name in CHANGE_NAMES:
        values = np.concatenate([tile[name] for tile in written])
        if expected[name].dtype.kind == "f":
            np.testing.assert_allclose(values, expected[name], atol=1e-7, err_msg=name)
        else:
            np.testing.assert_array_equal(values, expected[name], name)
    return expected


def inodes(folder):
    return {path.name: path.stat().st_ino for path in tiles_in(folder)}


def redone(before, after, out):
    """The numbers of the tiles that resuming writes again."""
    old = inodes(out)
    done = vx.compare_tiles(before, after, out, 1, resume=True)
    assert_no_seam(before, after, done.paths)
    return sorted(int(name.split(".")[0]) for name, _ in inodes(out).items() - old.items())


CUTS = {
    "one file": lambda cloud, folder: write_tiles(cloud, folder, 1),
    "small tiles": lambda cloud, folder: write_tiles(cloud, folder, 7),
    "PLY": lambda cloud, folder: write_tiles(cloud, folder, 3, ".ply"),
    "strips": lambda cloud, folder: write_strips(cloud, folder, 6),
    "other strips": lambda cloud, folder: write_strips(cloud, folder, 20, -0.5, ".npz"),
    "interleaved": lambda cloud, folder: write_parts(cloud, folder, cloud["serial"] % 3, 3),
}


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("one file", "small tiles"),
        ("small tiles", "one file"),
        ("small tiles", "PLY"),
        ("PLY", "strips"),
        ("strips", "other strips"),
        ("other strips", "interleaved"),
    ],
)
def test_no_seam_however_the_surveys_are_cut(surveys, tmp_path, out, monkeypatch, earlier, later):
    monkeypatch.setattr(_reading, "CHUNK_SIZE", 5000)
    before = CUTS[earlier](surveys[0], tmp_path / "before")
    after = CUTS[later](surveys[1], tmp_path / "after")
    done = vx.compare_tiles(before, after, out, 1)
    expected = assert_no_seam(before, after, done.paths)
    assert done[1:4] == (len(before), 0, len(surveys[0])) and not scratch_in(out)
    assert done.measured == np.isfinite(expected["distance"]).sum()
    assert done.significant == expected["significant"].sum()
    assert [path.name for path in done.paths] == [path.name for path in before]


@pytest.mark.parametrize(
    "options", [{"normal_radius": 9, "depth": 1}, {"depth": 12, "registration_error": 0.05}]
)
def test_the_buffer_follows_the_options(tiled, out, options):
    assert_no_seam(*tiled, vx.compare_tiles(*tiled, out, 1, **options).paths, **options)


def test_a_wall_that_has_moved_clear_of_its_box(rng, tmp_path, out):
    def wall(x):
        points = rng.uniform((x, 0, 0), (x + 0.05, 40, 10), (6000, 3))
        return vx.PointCloud(points + CORNER)

    before = write_tiles(wall(0), tmp_path / "before", 2)
    after = write_tiles(wall(3), tmp_path / "after", 1)
    expected = assert_no_seam(before, after, vx.compare_tiles(before, after, out, 1).paths)
    np.testing.assert_allclose(abs(expected["distance"]), 3, atol=0.05)


def test_an_earlier_tile_in_a_gap_of_the_later_file(surveys, tmp_path, out):
    """The middle tile lies within that file's box, but reaches none of its points."""
    before, after = surveys
    in_gap = np.hypot(*(after.points - CORNER - 30).T[:2]) < 20
    vx.write(gap := tmp_path / "gap.laz", after[~in_gap])
    tiles = write_tiles(before, tmp_path / "before", 7)
    with pytest.raises(ValueError, match="no two of their tiles"):
        vx.compare_tiles(tiles[24], gap, out, 1)
    done = vx.compare_tiles([tiles[24], tiles[0]], gap, out, 1)
    assert_no_seam([tiles[24], tiles[0]], [gap], done.paths)
    assert np.isnan(vx.read(done.paths[0])["distance"]).all()


def test_strays_empty_tiles_and_points_that_take_no_part(surveys, rng, tmp_path, out):
    tiles = []
    for cloud, name, across in zip(surveys, ("before", "after"), (5, 3), strict=True):
        cloud["classification"] = rng.choice(np.uint8([1, 7, 18]), len(cloud), p=[0.9, 0.05, 0.05])
        cloud["withheld"] = rng.random(len(cloud)) < 0.05
        cloud.points[cloud["withheld"], 2] += 1
        paths = write_tiles(cloud, tmp_path / name, across, ".npz")
        for number, path in enumerate(paths):
            tile = vx.read(path)
            tile.points[:2] = rng.normal(0, (0.3, 0.3, 0.01), (2, 3))  # a cluster of all strays
            tile.points[2] = cloud.points[number] + 0.01  # far off, within another tile
            tile.points[3, number % 3] = np.nan
            vx.write(path, tile)
        vx.write(empty := tmp_path / name / "empty.npz", cloud[:0])
        tiles.append([empty, *paths])
    before, after = tiles[0], tiles[1][:-3]  # so the eastern tiles have no later points
    expected = assert_no_seam(before, after, vx.compare_tiles(before, after, out, 1).paths)
    assert expected["count_after"][:2].max() > 5


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_real_scans_with_z_in_feet_and_a_second_comparison(scan_path, tmp_path, out, suffix):
    laspy = pytest.importorskip("laspy")
    before = write_tiles(vx.read(scan_path("bmx_2010.las")), tmp_path / "before", 3, suffix)
    after = write_strips(vx.read(scan_path("bmx_2023.las")), tmp_path / "after", 4)
    first = vx.compare_tiles(before, after, out, 1.5).paths
    expected = assert_no_seam(before, after, first, 1.5)
    assert np.isnan(expected["distance"]).any()
    records = [laspy.read(path) for path in first]
    for name in set(CHANGE_NAMES) - {"normals"}:
        stored = np.concatenate([each[name] for each in records])
        np.testing.assert_allclose(stored, expected[name], atol=1e-7)
    assert records[0]["count_after"].dtype == np.int32

    second = vx.compare_tiles(first, after, tmp_path / "second", 3).paths
    assert_no_seam(before, after, second, 3)
    assert list(vx.read(second[0]).attributes) == list(vx.read(first[0]).attributes)


def test_each_survey_has_its_own_unit_of_z(surveys, tmp_path, out):
    before, after = surveys
    before.crs, after.crs = wkt("EPSG:26910+5703"), wkt("EPSG:26910+6360")
    after.points[:, 2] *= 3937 / 1200
    tiles = write_tiles(before, tmp_path / "before", 2), write_tiles(after, tmp_path / "after")
    distances = assert_no_seam(*tiles, vx.compare_tiles(*tiles, out, 1).paths)["distance"]
    assert np.nanquantile(distances, [0.25, 0.75]) == pytest.approx([0, 0.5], abs=0.05)


def test_on_dask(tiled, out):
    distributed = pytest.importorskip("distributed")
    with loopback_cluster() as cluster, distributed.Client(cluster) as client:
        done = vx.compare_tiles(*tiled, out, 1, scheduler=client)
    assert_no_seam(*tiled, done.paths)


@pytest.mark.parametrize("later", ["one file", "PLY", "other strips"])
def test_a_later_tile_is_decoded_once(surveys, tmp_path, out, decoded, later):
    before = write_tiles(surveys[0], tmp_path / "before", 5)
    after = CUTS[later](surveys[1], tmp_path / "after")
    vx.compare_tiles(before, after, out, 1)
    assert decoded == before + after


@pytest.mark.parametrize("earlier", ["tiles", "strips"])
def test_memory_and_reading_follow_a_tile_and_not_the_later_file(
    rng, tmp_path, monkeypatch, earlier
):
    """The later survey is one file in no order, whose every chunk covers all the earlier tiles."""
    monkeypatch.setattr(_reading, "CHUNK_SIZE", 50_000)
    looked_at, rows_in = [], _blocks.rows_in
    monkeypatch.setattr(
        _blocks, "rows_in", lambda p, box: looked_at.append(len(p)) or rows_in(p, box)
    )
    before, after = village(rng, 400, 0.3), village(rng, 400, 5)
    if earlier == "tiles":
        paths = write_tiles(before, tmp_path / "before", 5)
    else:
        paths = write_strips(before, tmp_path / "before", 25)
    vx.write(later := tmp_path / "after.las", after)
    vx.compare_tiles(paths[0], paths[0], tmp_path / "imports", 2, device="host")
    # pathlib interns strings, and now and then Python rebuilds their table, which in a process with
    # many modules takes 15 MB. So the lesser of two peaks counts.
    peaks = []
    for name in "first", "second":
        looked_at.clear()
        tracemalloc.start()
        vx.compare_tiles(paths, later, tmp_path / name, 2, depth=2, device="host")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert min(peaks) < after.points.nbytes
    # Two passes borrow, and a block is here about as wide as a strip. A full scan would be 50.
    assert sum(looked_at) < 16 * len(after)


def test_resuming_redoes_the_tiles_that_a_later_tile_affects(tiled, out):
    """The earlier tiles are 15 m wide and the later ones 20 m. A cylinder reaches 4.1 m."""
    before, after = tiled
    vx.compare_tiles(before, after, out, 1)
    assert redone(before, after, out) == redone(before, after[::-1], out) == []
    vx.write(after[0], vx.read(after[0])[::2])
    assert redone(before, after, out) == [0, 1, 4, 5]
    assert redone(before, after[:8], out) == [10, 11, 14, 15]
    assert redone(before, after, out) == [10, 11, 14, 15]
    vx.write(far := after[0].with_name("far.laz"), vx.read(after[0]).points + 1000)
    assert redone(before, [far, *after], out) == []
    vx.write(before[0], vx.read(before[0])[::2])
    assert redone(before, after, out) == [0, 1, 4, 5]
    assert vx.compare_tiles(before, after, out, 1, depth=5, resume=True).kept == 0


def test_resuming_goes_by_the_strips_and_not_by_their_boxes(rng, tmp_path, out):
    before = write_strips(village(rng, 150, 1), tmp_path / "before", 6)
    after = write_strips(village(rng, 150, 1), tmp_path / "after", 6)
    vx.compare_tiles(before, after, out, 1)
    vx.write(after[2], vx.read(after[2])[::2])
    assert redone(before, after, out) == [1, 2, 3]


@pytest.mark.parametrize("changed", [False, True])
def test_an_interrupted_run_goes_on(tiled, out, monkeypatch, decoded, changed):
    def interrupted(comparison, number):
        if number == 9:
            raise KeyboardInterrupt
        return compare_tile(comparison, number)

    compare_tile, (before, after) = _call.compare_tile, tiled
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_call, "compare_tile", interrupted)
        vx.compare_tiles(before, after, out, 1)
    finished, decoded[:] = inodes(out), []
    if changed:
        vx.write(after[0], vx.read(after[0])[::2])
    done = vx.compare_tiles(before, after, out, 1)
    assert_no_seam(before, after, done.paths)
    assert len(finished.items() & inodes(out).items()) == (5 if changed else 9)
    assert bool(decoded) == changed and not scratch_in(out)


def test_the_later_surveys_folder_gets_no_earlier_tile(tiled):
    earlier, folder = tiled[0][0].with_name("earlier.laz"), tiled[1][0].parent
    earlier.write_bytes(tiled[0][0].read_bytes())
    files = inodes(folder)
    with pytest.raises(ValueError, match="holds the later survey"):
        vx.compare_tiles(earlier, tiled[1], folder, 1)
    assert inodes(folder) == files


def test_an_extra_dimension_with_the_name_of_a_normals_part_is_renamed(surveys, tmp_path, out):
    earlier = vx.PointCloud(np.asarray(surveys[0]))
    earlier["normalz"] = np.arange(len(earlier), dtype=np.float32)
    vx.write(tmp_path / "earlier.laz", earlier)
    vx.write(tmp_path / "later.laz", surveys[1])
    with pytest.warns(UserWarning, match="the name 'normalz'"):
        done = vx.compare_tiles(tmp_path / "earlier.laz", tmp_path / "later.laz", out, 1)
    written = vx.read(done.paths[0])
    assert written["normals"].shape == (len(earlier), 3)
    np.testing.assert_array_equal(written["extra_normalz"], earlier["normalz"])


def test_no_input_of_either_survey_is_replaced(tiled):
    for folder in (tiled[0][0].parent, tiled[1][0].parent):
        files = inodes(folder)
        with pytest.raises(ValueError, match=r"0\.laz is one of the inputs"):
            vx.compare_tiles(*tiled, folder, 1, overwrite=True)
        assert inodes(folder) == files


@pytest.mark.parametrize(
    ("earlier", "later", "words"),
    [
        ("EPSG:26910", "EPSG:26911", "zone 10N.*zone 11N.*to_crs"),
        ("EPSG:26910+5703", "EPSG:26910+5702", "another datum"),
        ("EPSG:4326", "EPSG:4326", "degrees"),
    ],
)
def test_other_systems_are_refused_from_the_headers(tmp_path, out, decoded, earlier, later, words):
    for name, code in (("a.laz", earlier), ("b.laz", later)):
        vx.write(tmp_path / name, vx.PointCloud(np.eye(3), crs=wkt(code)))
    with pytest.raises(ValueError, match=words):
        vx.compare_tiles(tmp_path / "a.laz", tmp_path / "b.laz", out, 1)
    assert not decoded and not out.exists()


@pytest.mark.parametrize("suffix", [".laz", ".ply"])
@pytest.mark.parametrize(
    ("earlier", "later", "words"),
    [
        ([0], [8], "before spans x 500000.*after x 500040.*convert"),
        ([0, 8], [2, 6], "no two of their tiles"),
        ([0, 4, 8], [1, 3, 5], "no two of their tiles"),
    ],
    ids=["apart", "opposite corners", "side by side"],
)
def test_no_overlap_is_refused(surveys, tmp_path, out, decoded, suffix, earlier, later, words):
    before = write_tiles(surveys[0], tmp_path / "before", 3, suffix)
    after = write_tiles(surveys[0], tmp_path / "after", 3, suffix)
    with pytest.raises(ValueError, match=f"do not overlap.*{words}"):
        vx.compare_tiles([before[n] for n in earlier], [after[n] for n in later], out / "new", 1)
    assert not out.exists() and bool(decoded) == (suffix == ".ply")


def test_strips_whose_boxes_alone_overlap_are_refused(rng, tmp_path, out):
    strips = write_strips(village(rng, 150, 1), tmp_path / "in", 6)
    with pytest.raises(ValueError, match="no two of their tiles"):
        vx.compare_tiles(strips[1], strips[3], out, 1)
    assert not out.exists()


@pytest.mark.parametrize("name", ["before", "after"])
@pytest.mark.parametrize("suffix", [".laz", ".npz"])
def test_an_empty_survey_is_refused(tiled, tmp_path, out, name, suffix):
    vx.write(empty := tmp_path / f"empty{suffix}", np.empty((0, 3)))
    surveys = {"before": tiled[0], "after": tiled[1]} | {name: empty}
    with pytest.raises(ValueError, match=f"no tile of {name} has a finite point"):
        vx.compare_tiles(**surveys, out=out, radius=1)


def test_stale_headers_refuse_nothing_and_leave_no_seam(tiled, out):
    for path in tiled[1]:
        with path.open("r+b") as stream:
            stream.seek(179)
            stream.write(struct.pack("<4d", 10, 0, 10, 0))
    with pytest.warns(UserWarning, match="bounds are stale"):
        assert_no_seam(*tiled, vx.compare_tiles(*tiled, out, 1).paths)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"radius": 0}, ValueError, "^radius is 0"),
        ({"radius": None}, TypeError, "^radius is None"),
        ({"radius": 1, "depth": -1}, ValueError, "^depth is -1"),
        ({"radius": 1, "registration_error": np.nan}, ValueError, "^registration_error is nan"),
        ({"radius": 1, "resume": True, "overwrite": True}, ValueError, "both set"),
    ],
)
def test_bad_arguments_are_named(out, arguments, error, words):
    with pytest.raises(error, match=words):
        vx.compare_tiles("a.laz", "b.laz", out, **arguments)
