import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxlens as vx
from survey_cases import KEEPS, assert_same_cloud, mixed_cloud, pieces

ONE_PASS = [keep for keep in KEEPS if keep != "nearest"]
CUTS = [0, 1, 900, 900, 910, 2500, 2990]


def accumulate(clouds, *arguments, **options):
    accumulator = vx.VoxelAccumulator(*arguments, **options)
    for cloud in clouds:
        accumulator.add(cloud)
    return accumulator


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("keep", ONE_PASS)
def test_pieces_give_the_in_memory_answer(device, rng, keep, dtype):
    cloud = mixed_cloud(rng, dtype=dtype)
    lattice = {"voxel_size": (1, 0.7, 1.3), "origin": (0.1, 0, -5)}
    accumulator = accumulate(pieces(cloud, CUTS), **lattice, keep=keep, device=device)
    result, grid = accumulator.result(), vx.voxelize(cloud, **lattice)
    assert_same_cloud(result, vx.voxel_downsample(cloud, **lattice, keep=keep))
    assert result.metadata == cloud.metadata
    assert (len(accumulator), accumulator.dropped) == (len(grid), grid.dropped)
    np.testing.assert_array_equal(accumulator.keys, grid.keys)
    np.testing.assert_array_equal(accumulator.counts, grid.counts)


@pytest.mark.parametrize("keep", ONE_PASS)
def test_pieces_that_each_touch_most_voxels(device, rng, keep):
    """Their points go straight to the table, at first with new voxels and then without."""
    cloud = mixed_cloud(rng)
    cloud = cloud[np.isfinite(cloud.points).all(axis=1)]
    chunks = pieces(cloud, range(200, 2800, 200))
    accumulator = accumulate(chunks, 1, origin=0.05, keep=keep, device=device)
    assert_same_cloud(accumulator.result(), vx.voxel_downsample(cloud, 1, origin=0.05, keep=keep))


@pytest.mark.parametrize("keep", ONE_PASS)
def test_merged_pickles_give_the_in_memory_answer(device, rng, keep):
    cloud = mixed_cloud(rng)
    parts = [accumulate([piece], 1, keep=keep, device="host") for piece in pieces(cloud, CUTS)]
    left, right = (vx.VoxelAccumulator(1, keep=keep, device=device) for _ in range(2))
    for number, part in enumerate(parts):
        (left if number < 4 else right).merge(pickle.loads(pickle.dumps(part)))
    before = right.result()
    left.merge(right)
    assert_same_cloud(left.result(), vx.voxel_downsample(cloud, 1, keep=keep))
    assert left.dropped == vx.voxelize(cloud, 1).dropped
    assert_same_cloud(right.result(), before)


@pytest.mark.parametrize("reduction", ["sum", "mean", "min", "max", "first", "mode"])
def test_every_reduction_of_every_dtype(device, rng, reduction):
    cloud = mixed_cloud(rng)
    refused = ["species", "day"] if reduction in ("sum", "mean") else []
    refused += ["wave"] if reduction in ("min", "max", "mode") else []
    reduce = {name: reduction for name in cloud.attributes if name not in refused}
    first, second, third = pieces(cloud, [1000, 1020])
    accumulator = accumulate([first, second], 1, reduce=reduce, device=device)
    accumulator.merge(accumulate([third], 1, reduce=reduce, device=device))
    assert_same_cloud(accumulator.result(), vx.voxel_downsample(cloud, 1, reduce=reduce))


@given(
    rows=st.lists(st.tuples(st.integers(-2, 2), st.integers(0, 3)), max_size=40),
    cuts=st.lists(st.integers(0, 40), max_size=5).map(sorted),
    merging=st.booleans(),
)
def test_the_mode_is_the_commonest_and_least_however_it_is_cut(rows, cuts, merging):
    cloud = vx.PointCloud([[x, 0, 0] for x, _ in rows], {"label": np.int32([v for _, v in rows])})
    accumulator = vx.VoxelAccumulator(1)
    for piece in pieces(cloud, cuts):
        accumulator.merge(accumulate([piece], 1)) if merging else accumulator.add(piece)
    votes = {x: sorted(label for at, label in rows if at == x) for x, _ in rows}
    assert accumulator.result()["label"].tolist() == [max(v, key=v.count) for v in votes.values()]


def test_a_label_that_wins_no_piece_can_win_the_voxel(device):
    clouds = [vx.PointCloud(np.zeros((5, 3)), {"label": [n, n, n, 9, 9]}) for n in (1, 2, 3)]
    assert accumulate(clouds, 1, device=device).result()["label"].tolist() == [9]


@pytest.mark.parametrize("keep", ["centroid", "lowest"])
def test_text_may_grow_longer(device, keep):
    short = vx.PointCloud([[0, 0, 0.5], [5, 0, 0], [5, 0, 0]], {"name": ["a", "b", "c"]})
    long = vx.PointCloud([[0, 0, 0], [0, 0, 0], [5, 0, 0]], {"name": ["alder", "alder", "c"]})
    long["name"] = long["name"].astype(np.dtypes.StringDType())
    names = accumulate([short, long], 1, keep=keep, device=device).result()["name"]
    assert names.tolist() == ["alder", "c" if keep == "centroid" else "b"]


def test_two_dimensions(device, rng):
    cloud = mixed_cloud(rng, dims=2)
    accumulator = accumulate(pieces(cloud, CUTS), (0.5, 1), device=device)
    assert_same_cloud(accumulator.result(), vx.voxel_downsample(cloud, (0.5, 1)))


def test_a_real_scan_read_in_chunks(device, scan_path):
    path = scan_path("autzen_trim.laz")
    result = accumulate(vx.read_chunks(path, 7001), 5, device=device).result()
    assert len(result) == 25_968
    assert_same_cloud(result, vx.voxel_downsample(vx.read(path), 5))


def test_float32_points_are_summed_in_double_precision(device):
    copies = np.full((100_000, 3), 1000.1, np.float32)
    np.testing.assert_array_equal(accumulate([copies] * 10, 1, device=device).result(), copies[:1])


def test_counts_pass_int32(device):
    cloud = vx.PointCloud([[0.25, 0, 0], [0.5, 0, 0], [0.75, 0, 0]], {"label": [1, 2, 2]})
    accumulator = accumulate([cloud], 1, device=device)
    for _ in range(33):
        accumulator.merge(accumulator)
    assert accumulator.counts.tolist() == [3 * 2**33]
    assert_same_cloud(accumulator.result(), vx.voxel_downsample(cloud, 1))


def test_keys_do_not_wrap(device):
    assert (
        len(accumulate([[[0, 0, 0]], [[1e5] * 3], [[2**32 * 1e-5, 0, 0]]], 1e-5, device=device))
        == 3
    )


def test_nothing_added(device, rng):
    accumulator = pickle.loads(pickle.dumps(vx.VoxelAccumulator(1, device=device)))
    assert accumulator.result().points.shape == accumulator.keys.shape == (0, 3)
    nothing = mixed_cloud(rng, 5, np.float32)
    nothing.points[:] = np.nan
    accumulator.add(nothing)
    assert_same_cloud(copy.copy(accumulator).result(), vx.voxel_downsample(nothing, 1))
    assert (len(accumulator), accumulator.dropped) == (0, 5)


@pytest.mark.parametrize("keep", ["centroid", "first"])
def test_it_shares_no_memory_with_inputs_results_or_copies(device, keep):
    cloud = vx.PointCloud(np.full((2, 3), 0.5), {"label": [3, 3]})
    accumulator = accumulate([cloud], 1, keep=keep, device=device)
    copy.copy(accumulator).add(vx.PointCloud(np.zeros((3, 3)), {"label": [1, 1, 1]}))
    for other in (cloud, accumulator.result()):
        other.points[:], other["label"][:] = 7, 7
    accumulator.counts[:] = 7
    assert accumulator.result().points.tolist() == [[0.5] * 3]
    assert accumulator.result()["label"].tolist() == [3]


def test_memory_follows_voxels_and_not_points(device, rng):
    def chunk():
        labels = {"label": rng.integers(0, 3, 20_000)}
        return vx.PointCloud(rng.uniform(0, 6, (20_000, 3)), labels)

    accumulator = accumulate([chunk()], 1, device=device)
    held, pickled = vx.memory_stats(device).in_use, len(pickle.dumps(accumulator))
    for _ in range(10):
        accumulator.add(chunk())
    assert vx.memory_stats(device).in_use <= held
    assert len(pickle.dumps(accumulator)) == pickled < 30_000
