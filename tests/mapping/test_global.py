"""Registration without a guess."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import voxlens as vx
from interrupts import sweep
from lidar import errors, moved, rigid
from mapping.support import PLANE, ROOM, SWEEPS, UTM, as_map, floor_plan, surfaces
from posed_scans import KITCHEN_PAIRS, kitchen_frame, kitchen_pair, kitti_sweep
from voxlens.runtime import Call, kernels


def random_pose(rng):
    return rigid(Rotation.from_quat(rng.normal(size=4)).as_rotvec(), rng.normal(size=3))


def furnished(rng):
    boxes = [
        ([0.1, 0.3, 0.4], [1, 0, 0]),
        ([0.2, 0.2, 0.25], [7, 2.5, 0]),
        ([0.05, 0.4, 1], [4, 0, 0]),
    ]
    parts = [surfaces(rng, ROOM, 300, 0.005) * size + corner for size, corner in boxes]
    return np.concatenate([surfaces(rng, ROOM, 3000, 0.005), *parts])


@pytest.mark.parametrize(("count", "rows"), [(1, 1), (17, 511), (100, 1030)])
def test_matches_are_the_nearest_histograms(device, rng, count, rows):
    histograms, queries = (np.sqrt(rng.dirichlet(np.ones(33), n)) for n in (rows, count))
    histograms = np.concatenate([histograms, np.full((1, 33), np.nan), histograms])
    call = Call(device)
    best, asked = call.empty((count + 1,), np.uint64), np.vstack([queries, np.zeros(33)])
    given = [call.constant(each, np.float32) for each in (asked, histograms)]
    call.run(kernels.match_histograms, given[0], count + 1, given[1], len(histograms), best)
    found = call.read(best)
    assert found[-1] == 0
    expected = cdist(queries, histograms[:rows]).argmin(axis=1)
    np.testing.assert_array_equal(~found[:-1].astype(np.uint32), expected)


def test_proposals_are_rigid_and_their_votes_are_counted(device, rng):
    truth, (ours, theirs) = random_pose(rng), rng.uniform(-5, 5, (2, 1000, 3))
    theirs[:30] = moved(ours[:30], truth)
    call = Call(device)
    matches = kernels.Matches(
        call.constant(np.vstack([ours.T, theirs.T]).copy(), "f4"), 1000, 1000, 0.1
    )
    motions, votes = call.empty((2000, 12), np.float32), call.empty((2000,), np.int32)
    call.run(kernels.propose_motions, matches, 7, 2000, motions)
    call.run(kernels.count_votes, matches, motions, 2000, votes)
    motions, votes = call.read(motions), call.read(votes)
    found = np.isfinite(motions).all(axis=1)
    assert not votes[~found].any()
    rotations, shifts = motions[found, :9].reshape(-1, 3, 3), motions[found, None, 9:]
    np.testing.assert_allclose(np.linalg.det(rotations), 1, atol=1e-3)
    misses = np.linalg.norm(ours @ rotations.transpose(0, 2, 1) + shifts - theirs, axis=2)
    np.testing.assert_array_equal(votes[found], (misses <= 0.1).sum(axis=1))
    assert votes.max() == 30


@pytest.mark.parametrize("voxel_size", [0.05, None])
def test_every_pair_of_the_kitchen(rng, scan_path, voxel_size):
    for pair in KITCHEN_PAIRS[:: 1 if voxel_size else 3]:
        (source, target, truth), turn = kitchen_pair(scan_path, *pair), random_pose(rng)
        found = vx.register_global(moved(source, turn), target, voxel_size=voxel_size)
        shift, angle = errors(found.transform @ turn, truth)
        assert found.converged and shift < 0.15 and angle < 5, pair


def test_sweeps_on_every_device_with_the_same_bits_on_every_run(device, rng, scan_points):
    turn = random_pose(rng)
    source, target = moved(scan_points("sweep_source.ply"), turn), scan_points("sweep_target.pcd")
    found, again, reseeded = (
        vx.register_global(source, target, voxel_size=0.4, seed=seed, device=device)
        for seed in (0, 0, 2**64 - 1)
    )
    assert found.transform.tobytes() == again.transform.tobytes() and found.support == again.support
    for each in found, reseeded:
        shift, angle = errors(each.transform @ turn, SWEEPS)
        assert each.converged and shift < 0.05 and angle < 0.5


def test_a_street_that_is_turned_by_120_degrees(scan_path):
    source, target = kitti_sweep(scan_path, 5), kitti_sweep(scan_path, 0)
    turn, guess = rigid([0, 0, np.radians(120)]), rigid(shift=[3.6, 0, 0])
    truth = vx.register(source, target, max_distance=1, voxel_size=0.25, initial=guess).transform
    found = vx.register_global(moved(source, turn), target, voxel_size=0.3)
    assert found.converged and max(errors(found.transform @ turn, truth)) < 0.05


@pytest.mark.parametrize("name", ["autzen_trim.laz", "topography.laz", "chablais.laz"])
def test_two_samples_of_a_survey_at_map_coordinates(rng, scan_points, name):
    points = rng.permutation(scan_points(name))
    centre, (low, high) = points.mean(axis=0), np.quantile(points[:, 0], [0.25, 0.75])
    source, target = np.array_split(points, 2)
    source, target = source[source[:, 0] < high], target[target[:, 0] > low]
    turn = rigid(shift=UTM) @ random_pose(rng) @ rigid(shift=-centre)
    found = vx.register_global(moved(source, turn), target)
    shift, angle = errors(found.transform @ turn, np.eye(4), at=centre)
    assert found.converged and shift < (high - low) / 100 and angle < 0.5


@pytest.mark.parametrize("kind", ["millimetres", "a map", "strays", "a sparse source", "a part"])
def test_a_furnished_room(rng, kind):
    turn, source, target, unit = random_pose(rng), furnished(rng), furnished(rng), 1
    if kind == "millimetres":
        unit = 1000
    elif kind == "strays":
        source = np.vstack([source, [[np.nan, 0, 0], [1e7, 0, 0]], np.zeros((9000, 3))])
    elif kind == "a sparse source":
        source = source[::6]
    elif kind == "a part":
        source = source[source[:, 0] < 5]
    target = as_map(target, 0.3, None) if kind == "a map" else target * unit
    found = vx.register_global(moved(source, turn) * unit, target)
    found.transform[:3, 3] /= unit
    shift, angle = errors(found.transform @ turn, np.eye(4))
    assert found.converged and shift < 0.05 and angle < 0.5


@pytest.mark.parametrize("dims", [2, 3])
def test_a_2d_scan(rng, dims):
    truth = rigid([0, 0, 2.5], [1, 0.5, 0])
    found = vx.register_global(floor_plan(rng, truth)[:, :dims], floor_plan(rng)[:, :dims])
    shift, angle = errors(found.transform, truth)
    assert found.converged and shift < 0.03 and angle < 0.3


@pytest.mark.parametrize("faces", [ROOM, PLANE], ids=["a bare room", "a floor"])
def test_a_place_that_fits_in_several_ways_does_not_converge(rng, faces):
    source, target = (surfaces(rng, faces, 3000, 0.005) for _ in range(2))
    found = vx.register_global(moved(source, random_pose(rng)), target)
    assert found.fitness > 0.5 and not found.converged


def test_unrelated_scans_do_not_converge(scan_path, scan_points):
    indoors = [scan_points(name) for name in ("office1.pcd", "table_mug.pcd", "room_scan1.pcd")]
    indoors.append(kitchen_frame(scan_path, 200)[0])
    streets = kitti_sweep(scan_path, 0), scan_points("sweep_source.ply")
    forests = scan_points("topography.laz"), scan_points("chablais.laz")
    for source, target in *zip(indoors, indoors[1:] + indoors[:1], strict=True), streets, forests:
        assert not vx.register_global(source, target).converged


@pytest.mark.parametrize("voxel_size", [None, 0.1, 1000])
def test_nothing_to_go_by(device, rng, voxel_size):
    room, line = surfaces(rng, ROOM, 100), np.linspace([0, 0, 0], [1, 2, 3], 50)
    for cloud in np.empty((0, 3)), room * np.nan, room[:1], room[:3], np.ones((40, 3)), line:
        for pair in (cloud, room), (room, cloud), (cloud, cloud):
            found = vx.register_global(*pair, voxel_size=voxel_size, device=device)
            assert not found.converged and np.isfinite(found.transform).all()


@pytest.mark.parametrize(
    "options",
    [{"voxel_size": 0}, {"voxel_size": "big"}, {"seed": -1}, {"seed": 0.5}, {"target": np.ones(3)}],
)
def test_bad_arguments_are_named(options):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(options))} (is|has)"):
        vx.register_global(**{"source": np.eye(3), "target": np.eye(3)} | options)


def test_ctrl_c_leaves_the_next_call_as_it_would_be(device, rng):
    source, target = furnished(rng)[::4], furnished(rng)[::4]
    expected = vx.register_global(source, target, device=device).transform
    assert (
        len(list(sweep(list, lambda _: vx.register_global(source, target, device=device), 4))) == 4
    )
    np.testing.assert_array_equal(
        vx.register_global(source, target, device=device).transform, expected
    )
