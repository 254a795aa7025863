"""A Kinect's 40 frames of a kitchen, and six sweeps of a street."""

import numpy as np
import pytest
from scipy.spatial import KDTree

import voxlens as vx
from volume.support import assert_clean

pytest.importorskip("PIL")
from posed_scans import kitchen_image, kitti_sweep

HELD_OUT = 20


@pytest.fixture(scope="module")
def kitchen(scan_path):
    """Each frame's depths, intrinsics and pose."""
    return [kitchen_image(scan_path, number) for number in range(0, 400, 10)]


def fused(frames, device):
    volume = vx.TSDFVolume(0.01, device=device)
    for frame in frames:
        volume.add_depth(*frame, max_depth=4)
    return volume


@pytest.fixture(scope="module")
def open3d_vertices(kitchen):
    open3d = pytest.importorskip("open3d")
    core, geometry = open3d.core, open3d.t.geometry
    grid = geometry.VoxelBlockGrid(("tsdf", "weight"), (core.float32,) * 2, (1, 1), 0.01, 8, 30_000)
    for depth, intrinsics, pose in kitchen:
        view = geometry.Image(depth), core.Tensor(intrinsics), core.Tensor(np.linalg.inv(pose))
        limits = 1000.0, 4.0, 4.0  # the depths' scale, the greatest depth, and the truncation
        grid.integrate(grid.compute_unique_block_coordinates(*view, *limits), *view, *limits)
    # Its default threshold, 3, would hide much of so short a sequence.
    return grid.extract_triangle_mesh(0.5).vertex.positions.numpy()


def share_near(points, others, distance):
    """Estimated from every tenth point."""
    tree = KDTree(others, balanced_tree=False, compact_nodes=False)
    return np.isfinite(tree.query(points[::10], distance_upper_bound=distance)[0]).mean()


def test_the_kitchen_is_the_one_that_open3d_finds(device, kitchen, open3d_vertices):
    vertices = fused(kitchen, device).mesh().vertices
    precision = share_near(vertices, open3d_vertices, 0.02)
    recall = share_near(open3d_vertices, vertices, 0.02)
    assert 2 * precision * recall / (precision + recall) >= 0.97


def test_a_frame_that_was_left_out_is_rendered(device, kitchen):
    depth, intrinsics, pose = kitchen[HELD_OUT]
    volume = fused(kitchen[:HELD_OUT] + kitchen[HELD_OUT + 1 :], device)
    found = volume.render(intrinsics, pose, depth.shape)["depth"]
    errors = abs(found - depth / 1000)[(depth > 0) & (depth <= 4000)]
    assert np.isfinite(errors).mean() >= 0.98 and np.nanmedian(errors) <= 0.014


def test_a_noisy_frames_mesh_has_no_flaw(device, kitchen):
    assert_clean(fused(kitchen[:2], device).mesh())


@pytest.fixture(scope="module")
def street(scan_path):
    """Each sweep's points and sensor, in the first one's coordinates."""
    odometry, sweeps = vx.Odometry(device="host"), []
    for number in range(6):
        points = kitti_sweep(scan_path, number)
        pose = odometry.add(points).transform
        sweeps.append((points @ pose[:3, :3].T + pose[:3, 3], pose[:3, 3]))
    return sweeps


def test_the_street_passes_near_a_sweep_that_was_left_out(device, street):
    volume = vx.TSDFVolume(0.1, 0.3, device=device)
    for sweep in street[:3] + street[4:]:
        volume.add_points(*sweep)
    points, origin = street[3]
    points = points[np.linalg.norm(points - origin, axis=1) < 30]
    distances, near = volume.distance(points), share_near(points, volume.mesh().vertices, 0.1)
    assert np.isfinite(distances).mean() > 0.95 and near > 0.9
    # The lidar's own noise is 2 cm.
    assert np.nanmedian(abs(distances)) < 0.025 and abs(np.nanmedian(distances)) < 0.01


@pytest.mark.parametrize("voxels", [2, 16])
def test_another_truncation_finds_about_the_same_surface(device, kitchen, street, voxels):
    def vertex_counts(band):
        room, road = (vx.TSDFVolume(size, band * size, device=device) for size in (0.01, 0.1))
        room.add_depth(*kitchen[0])
        road.add_points(*street[0])
        return np.array([len(room.mesh().vertices), len(road.mesh().vertices)])

    np.testing.assert_allclose(vertex_counts(voxels), vertex_counts(4), rtol=0.2)
