"""What a tile asks its survey for: the points in a box, and no more of them than its job needs."""

from dataclasses import replace

import numpy as np
import pytest

import voxlens as vx
from landscapes import in_order, village, write_tiles
from voxlens import jobs
from voxlens.cloud import Bounds
from voxlens.tiles import _blocks, _reading
from voxlens.tiles._boxes import find_strays
from voxlens.tiles._reading import open_tiles
from voxlens.tiles._survey import read_survey
from voxlens.tiles._workspace import Workspace, run_here


def survey_of(paths, folder, buffer):
    folder.mkdir()
    work = Workspace(folder, run_here)
    return read_survey(work, *open_tiles(paths), buffer, lambda chunk: (chunk, None))[0]


def serials_in(survey, box):
    return sorted(np.concatenate([part.cloud["serial"] for part in survey.points_in(box)]))


def add_points(path, points, first_serial):
    cloud = vx.read(path)
    added = cloud[[0] * len(points)]
    added.points[:], added["serial"][:] = points, first_serial + np.arange(len(points))
    cloud = vx.concatenate([cloud, added])
    if path.suffix == ".laz":
        cloud.metadata["scales"] = [0.01] * 3
    vx.write(path, cloud)


@pytest.fixture
def decoded(monkeypatch):
    """The files that are streamed from now on."""
    paths, read_chunks = [], _reading.read_chunks

    def counting(path, *arguments, **options):
        paths.append(path)
        return read_chunks(path, *arguments, **options)

    monkeypatch.setattr(_reading, "read_chunks", counting)
    return paths


@pytest.mark.parametrize("suffix", [".laz", ".ply"])
def test_a_survey_gives_the_points_in_any_box(rng, tmp_path, suffix):
    paths = write_tiles(village(rng, 60, 1), tmp_path / "in", suffix=suffix)
    add_points(paths[4], [[0, 0, 0], [500_001, 4_903_000, 0]], 10_000)
    survey, whole = survey_of(paths, tmp_path / "scratch", 3), in_order(paths)
    corners = np.sort(rng.uniform(-5, 65, (30, 2, 2)), axis=1).reshape(-1, 4)
    boxes = [*(corners + np.tile((500_000, 4_900_000), 2)), (-1, -1, 1, 1), (0, 0, 1e6, 1e7)]
    for box in boxes:
        assert serials_in(survey, box) == whole["serial"][Bounds(*box).holds(whole.points)].tolist()


def test_a_buffer_is_served_without_decoding_a_tile(rng, tmp_path, decoded):
    paths = write_tiles(village(rng, 60, 1), tmp_path / "in")
    survey = survey_of(paths, tmp_path / "scratch", 3)
    assert all(sum(len(part.ids) for part in survey.points_around(n, 3)) for n in range(9))
    assert decoded == paths
    list(survey.points_around(0, 12))
    assert sorted(decoded[9:]) == [paths[1], paths[3], paths[4]]


def test_a_tile_of_one_survey_can_ask_another(rng, tmp_path):
    before = write_tiles(village(rng, 60, 1), tmp_path / "before", across=2)
    after = write_tiles(village(rng, 60, 1), tmp_path / "after", across=3)
    first, second = survey_of(before, tmp_path / "a", 2), survey_of(after, tmp_path / "b", 2)
    whole = in_order(after)
    for number in range(4):
        [box] = first.boxes_around(number, 2)
        assert serials_in(second, box) == whole["serial"][Bounds(*box).holds(whole.points)].tolist()


def test_only_a_few_distant_points_are_strays(rng):
    tile = rng.uniform(0, 100, (5000, 3))
    far = np.array([[-5000.0, 0, 0], [50, 9000, 0], [np.nan, 0, 0], [50, 50, 900]])
    assert find_strays(np.vstack([tile, far]), 10).tolist() == [5000, 5001, 5003]
    for others in ([[250, 50, 0]], rng.uniform(5000, 6000, (100, 3))):
        assert not len(find_strays(np.vstack([tile, others]), 10))


@pytest.mark.parametrize(("step", "most"), [("normals", 2), ("isolated", 9), ("height", 1.2)])
def test_small_dense_tiles_borrow_only_what_the_job_needs(rng, tmp_path, monkeypatch, step, most):
    """All 25 tiles lie within the 50 m that are ready to borrow."""
    points = rng.uniform(0, (50, 50, 0.05), (200_000, 3))
    cloud = vx.PointCloud(points, {"serial": np.arange(len(points), dtype=np.int32)})
    cloud["classification"] = np.where(cloud["serial"] % 200, 1, 2).astype(np.uint8)
    paths, sizes, run = write_tiles(cloud, tmp_path / "in", 5, ".las"), [], jobs.Job.run_on_tile

    def measured(job, tile, *arguments):
        results = run(job, tile, *arguments)
        sizes.append(len(tile.cloud()) / (tile.own.stop - tile.own.start))
        return results

    monkeypatch.setattr(jobs.Job, "run_on_tile", measured)
    result = in_order(vx.annotate_tiles(paths, tmp_path / "out", step, device="host").paths)
    assert len(sizes) == 25 and max(sizes) < most
    [(name, expected)] = jobs.JOBS[step].run(in_order(paths), {}, "host").items()
    np.testing.assert_allclose(result[name], expected, atol=1e-6)


@pytest.mark.parametrize("across", [3, 5], ids=["fewer than k", "more than k"])
def test_a_stray_in_every_tile_changes_no_result(rng, tmp_path, across):
    paths = write_tiles(village(rng, 60, 2), tmp_path / "in", across)
    for number, path in enumerate(paths):
        add_points(path, [[0, 0, number]], 100_000 + number)
    whole, steps = in_order(paths), "features,isolated"
    result = in_order(vx.annotate_tiles(paths, tmp_path / "out", steps).paths)
    np.testing.assert_array_equal(result["isolated"], vx.isolated(whole))
    np.testing.assert_allclose(result["linearity"], vx.features(whole)["linearity"], atol=1e-6)
    done = vx.annotate_tiles(paths, tmp_path / "noise", "outliers", sigmas=1)
    is_noise = np.isin(in_order(done.paths)["classification"], (7, 18))
    np.testing.assert_array_equal(is_noise, vx.outliers(whole, sigmas=1))


@pytest.mark.parametrize("job", ["annotate", "map"])
def test_a_stray_in_every_tile_makes_no_tile_read_more(rng, tmp_path, monkeypatch, decoded, job):
    paths, opened = write_tiles(village(rng, 1000, 0.005), tmp_path / "in", across=5), []
    mapped = _blocks.mapped_arrays
    monkeypatch.setattr(_blocks, "mapped_arrays", lambda path: opened.append(path) or mapped(path))

    def reads():
        del opened[:], decoded[:]
        if job == "map":
            vx.map_tiles(lambda cloud: cloud, paths, tmp_path / "out", buffer=20)
        else:
            vx.annotate_tiles(paths, tmp_path / "out", "outliers,height", overwrite=True, cell=5)
        return len(opened) + len(decoded)

    without = reads()
    for number, path in enumerate(paths):
        add_points(path, [[0, 0, 0]], 100_000 + number)
    assert reads() <= without


def test_a_stray_borrows_and_is_borrowed_where_it_lies(rng, tmp_path):
    paths, seen = write_tiles(village(rng, 90, 1), tmp_path / "in"), []
    lonely = vx.read(paths[0])
    lonely.points[:, 0] -= 5000
    lonely["serial"][:] += 10_000
    vx.write(paths[0], lonely)
    add_points(paths[0], [[500_075, 4_900_075, 0]], -1)
    vx.map_tiles(lambda cloud: seen.append(cloud) or cloud, paths, tmp_path / "out", buffer=4)
    host = vx.read(paths[8])
    near = Bounds(500_071, 4_900_071, 500_079, 4_900_079).holds(host.points)
    assert seen[0]["serial"][seen[0]["borrowed"]].tolist() == host["serial"][near].tolist()
    assert [-1 in cloud["serial"] for cloud in seen] == [True] + [False] * 7 + [True]


def test_text_and_dates_can_be_borrowed(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z,kind\n0,0,0,ash\n1,0,0,épicéa\n", encoding="utf-8")
    (tmp_path / "b.csv").write_text("x,y,z,kind\n2,0,0,oak\n9,0,0,yew\n")
    for name, x in (("a", 0), ("b", 1)):
        days = np.array([f"202{x}-01-01"], "M8[D]")
        vx.write(tmp_path / f"{name}.npz", vx.PointCloud([[x, 0, 0]], {"day": days}))
    seen = []
    for pattern in ("*.csv", "*.npz"):
        vx.map_tiles(lambda c: seen.append(c) or c, tmp_path / pattern, tmp_path / "out", buffer=1)
    assert seen[1]["kind"].tolist() == ["épicéa", "oak", "yew"]
    assert seen[2]["day"].astype(str).tolist() == ["2020-01-01", "2021-01-01"]


def test_a_job_sees_the_classes_that_earlier_steps_gave(rng, tmp_path, monkeypatch):
    def nearest_class(cloud, device):
        return cloud["classification"][vx.knn(cloud, cloud, 2, device=device)[1][:, 1]]

    job = replace(
        jobs.NORMALS,
        name="beside",
        function=nearest_class,
        writes=("beside",),
        parameters=(),
        reach=lambda cloud: jobs.Reach(neighbors=2),
        reads=("classification",),
    )
    monkeypatch.setitem(jobs.JOBS, job.name, job)
    paths = write_tiles(village(rng, 60, 1), tmp_path / "in")
    result = in_order(vx.annotate_tiles(paths, tmp_path / "out", "ground,beside").paths)
    assert set(result["beside"]) == {0, 2}
    np.testing.assert_array_equal(result["beside"], nearest_class(result, None))


def test_a_point_high_above_each_tile_makes_few_tiles_decode_again(rng, tmp_path, decoded):
    cloud = vx.PointCloud(rng.uniform(0, (1000, 1000, 0.1), (12_500, 3)))
    cloud["serial"] = np.arange(len(cloud), dtype=np.int32)
    paths = write_tiles(cloud, tmp_path / "in", across=5)
    for number, path in enumerate(paths):
        x, y, _ = vx.read(path).points.mean(axis=0)
        add_points(path, [[x, y, 5000 * (number + 1)]], 100_000 + number)
    result = in_order(vx.annotate_tiles(paths, tmp_path / "out", "features").paths)
    assert len(decoded) < 5 * len(paths)
    expected = vx.features(in_order(paths))["planarity"]
    np.testing.assert_allclose(result["planarity"], expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances_that_round_alike_pick_the_nearer_neighbour(tmp_path, dtype):
    a_hair_further = [0, 1024, 1024 * np.finfo(dtype).eps ** 0.5]
    own = np.array([*([-10 * x, 0, 0] for x in range(15)), a_hair_further], dtype)
    other = np.array([[1024, 0, 0]], dtype)
    vx.write(tmp_path / "a.npz", own), vx.write(tmp_path / "b.npz", other)
    result = vx.read(vx.annotate_tiles(tmp_path / "?.npz", tmp_path / "out", "features").paths[0])
    assert result["planarity"][0] == vx.features(np.vstack([own, other]))["planarity"][0] == 0


def test_a_coordinate_of_1e30_is_only_a_stray(rng, tmp_path):
    points = rng.uniform(0, (40, 20, 1), (1000, 3))
    points = points[np.argsort(points[:, 0])]
    points[0, 0] = 1e30
    vx.write(tmp_path / "a.npz", points[:500]), vx.write(tmp_path / "b.npz", points[500:])
    done = vx.annotate_tiles(tmp_path / "?.npz", tmp_path / "out", "isolated,normals")
    result = vx.concatenate(map(vx.read, done.paths))
    np.testing.assert_array_equal(result["isolated"], vx.isolated(points))
    np.testing.assert_allclose(result["normals"][1:], vx.normals(points)[1:], atol=1e-6)
