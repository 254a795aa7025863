"""On a real scan. These are also the translations that docs/coming-from.md gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import voxlens as vx
from reference import assert_same

open3d = pytest.importorskip("open3d")


@pytest.fixture(scope="session")
def points(scan_points):
    return scan_points("room_scan1.pcd")


@pytest.fixture(scope="session")
def their_ops():
    pytest.importorskip("torch")
    try:
        from open3d.ml.torch import ops
    except Exception as error:  # a bare Exception, where it was built for another PyTorch
        pytest.skip(f"Open3D's PyTorch operators do not load: {error}")
    return ops


def test_knn_and_radius(device, points):
    queries = open3d.core.Tensor(points[::200])
    theirs = open3d.core.nns.NearestNeighborSearch(open3d.core.Tensor(points))
    ours = vx.NeighborIndex(points, device=device)
    theirs.knn_index()
    squared = theirs.knn_search(queries, 8)[1].numpy()
    assert_allclose(ours.knn(queries, 8)[0].numpy() ** 2, squared, rtol=1e-6)
    theirs.fixed_radius_index(0.1)
    _, squared, their_splits = theirs.fixed_radius_search(queries, 0.1)
    distances, _, splits = ours.radius(queries, 0.1)
    assert_same(splits.numpy(), their_splits.numpy())
    assert_allclose(distances.numpy() ** 2, squared.numpy(), rtol=1e-6)


def test_pointnet_operators(device, points, their_ops):
    import torch

    # On multiples of 1/64 the arithmetic is exact, with or without fused multiply-add.
    clouds = torch.tensor(np.round(points[::20][:5000] * 64) / 64).reshape(2, -1, 3)
    centers = clouds[:, ::10].contiguous()
    squared, indices = their_ops.three_nn(clouds, centers)
    for name, arguments in {
        "three_nn": (clouds, centers),
        "ball_query": (clouds, centers, 0.25, 16),
        "three_interpolate": (centers.mT.contiguous(), indices, squared),
        "three_interpolate_grad": (clouds.mT.contiguous(), indices, squared, 250),
    }.items():
        found = getattr(vx.torch, name)(*arguments, device=device)
        torch.testing.assert_close(found, getattr(their_ops, name)(*arguments))


def test_furthest_point_sampling(device, points, their_ops, rng):
    """Noise removes the scan's ties, between which Open3D's choice varies from run to run."""
    import torch

    cloud = points[None, ::5]
    cloud = torch.tensor(cloud + 0.01 * rng.random(cloud.shape, np.float32))
    ours = vx.torch.furthest_point_sampling(cloud, 200, device=device)
    assert torch.equal(ours, their_ops.furthest_point_sampling(cloud, 200))
