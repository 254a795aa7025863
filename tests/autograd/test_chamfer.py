"""The Chamfer distance and its gradients, against all pairs."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxlens as vx
from torch_cases import leaves, torch, vxt


def plain(a, b):
    a, b = a[a.isfinite().all(1)], b[b.isfinite().all(1)]
    if not (len(a) and len(b)):
        return a.new_tensor(np.nan)
    squares = (a[:, None] - b).square().sum(2)
    return squares.amin(1).mean() + squares.amin(0).mean()


@given(st.lists(st.tuples(st.integers(0, 900), st.integers(0, 900)), min_size=1, max_size=4))
def test_batches_with_their_gradients(device, sizes):
    rng, dims = np.random.default_rng(sizes[0]), 2 + len(sizes) % 2
    splits, others = np.vstack([[0, 0], np.cumsum(sizes, axis=0)]).T.tolist()
    arrays = rng.normal(size=(splits[-1], dims)), rng.normal(size=(others[-1], dims))
    arrays[0][::17, 0], arrays[1][5::19, 1] = np.nan, np.inf
    a, b = leaves(*arrays)
    found = vxt.chamfer(a, b, splits=splits, query_splits=others, device=device)
    cuts = zip(pairwise(splits), pairwise(others), strict=True)
    expected = torch.stack([plain(a[slice(*ours)], b[slice(*theirs)]) for ours, theirs in cuts])
    torch.testing.assert_close(found, expected, equal_nan=True)
    if expected.requires_grad:
        weights = torch.tensor(rng.random(len(sizes)))
        gradients = (torch.autograd.grad(loss, (a, b), weights) for loss in (found, expected))
        torch.testing.assert_close(*gradients)


def test_derivatives_of_first_and_second_order(device, rng):
    a, b = leaves(rng.random((12, 3)), rng.random((9, 3)))
    with torch.no_grad():
        b[0] = a[0]  # where a distance has no derivative, but its square has

    def loss(a, b):
        return vxt.chamfer(a, b, splits=[0, 5, 12], query_splits=[0, 6, 9], device=device)

    assert torch.autograd.gradcheck(loss, (a, b), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(loss, (a, b), fast_mode=True)


def test_one_pair_gives_one_value_and_equal_batches_share_their_splits(device, rng):
    a, b = torch.tensor(rng.random((2, 100, 3)))
    torch.testing.assert_close(vxt.chamfer(a, b, device=device), plain(a, b)[None])
    expected = torch.stack([plain(a[:30], b[:30]), plain(a[30:], b[30:])])
    torch.testing.assert_close(vxt.chamfer(a, b, splits=[0, 30, 100], device=device), expected)
    assert vxt.chamfer(a, a, device=device).item() == 0


def test_an_empty_cloud_gives_nan_and_no_gradient(device):
    a, b = leaves(np.ones((4, 3)), np.ones((0, 3)))
    loss = vxt.chamfer(a, b, device=device)
    loss.backward()
    assert loss.isnan().all() and not a.grad.any() and b.grad.shape == (0, 3)


def test_a_real_scan_gives_the_same_bits_every_time_and_scipys_value(device, scan_points):
    spatial, points = pytest.importorskip("scipy.spatial"), scan_points("room_scan1.pcd")
    arrays = points[::2], points[1::2] + np.float32(0.01)

    def run():
        a, b = leaves(*arrays, dtype=torch.float32)
        loss = vxt.chamfer(a, b, device=device)
        return loss.detach(), *torch.autograd.grad(loss, (a, b))

    first = run()
    assert all(map(torch.equal, first, run()))
    assert torch.equal(first[0], vxt.chamfer(*arrays, device=device))
    ways = arrays, arrays[::-1]
    expected = sum(np.mean(spatial.KDTree(x).query(y)[0] ** 2) for x, y in ways)
    assert first[0].item() == pytest.approx(expected, rel=1e-6)


def test_z_in_feet_is_converted(rng):
    pytest.importorskip("pyproj")
    arrays = rng.random((2, 50, 3))
    clouds = [vx.PointCloud(p * [1, 1, 3937 / 1200], crs="EPSG:2991+6360") for p in arrays]
    torch.testing.assert_close(vxt.chamfer(*clouds), vxt.chamfer(*arrays))
    with pytest.raises(ValueError, match=r"the CRS of a is .*, but that of b is"):
        vxt.chamfer(clouds[0], vx.PointCloud(arrays[1], crs="EPSG:25832"))


@pytest.mark.parametrize(
    ("shapes", "options", "words"),
    [
        ([(2, 5, 3), (2, 5, 3)], {}, r"a has shape \(2, 5, 3\)"),
        ([(5, 3), (5, 2)], {}, r"b has shape \(5, 2\)"),
        ([(5, 3), (4, 3)], {"splits": [0, 2, 5]}, "query_splits is needed"),
        ([(5, 3), (4, 3)], {"splits": [0, 2, 5], "query_splits": [0, 4]}, "query_splits has 1"),
    ],
)
def test_bad_arguments_are_named(shapes, options, words):
    with pytest.raises(ValueError, match=words):
        vxt.chamfer(*map(torch.ones, shapes), **options)
