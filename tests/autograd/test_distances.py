"""The gradients that coordinates get from a search, and from interpolation."""

import numpy as np
import pytest

import voxlens as vx
from torch_cases import leaves, torch, vxt


def test_a_chamfer_loss_has_the_gradients_of_cdist(device, rng):
    a, b = leaves(rng.random((50, 3)), rng.random((40, 3)))
    found = sum(vxt.knn(x, y, 1, device=device)[0].mean() for x, y in [(a, b), (b, a)])
    expected = sum(torch.cdist(a, b).amin(dim).mean() for dim in (0, 1))
    torch.testing.assert_close(*(torch.autograd.grad(loss, (a, b)) for loss in (found, expected)))


def test_padding_and_a_distance_of_zero_give_no_gradient(device):
    points, queries = leaves([[5, 5], [8, 9], [np.nan, 0]], [[5, 5], [50, 50], [np.nan, 0]])
    distances, indices = vxt.knn(points, queries, 3, radius=6, device=device)
    assert indices.tolist() == [[0, 1, -1], [-1] * 3, [-1] * 3]
    indices.clamp_(min=0)
    distances.sqrt().backward(torch.where(distances == 5, 10 * 5**0.5, distances + 1))
    torch.testing.assert_close(points.grad, points.new_tensor([[0, 0], [3, 4], [0, 0]]))
    torch.testing.assert_close(queries.grad, points.new_tensor([[-3, -4], [0, 0], [0, 0]]))


def test_pointnets_root_of_three_nn_has_a_finite_gradient(device):
    queries, points = leaves([[[5, 5, 5]]], [[[5, 5, 5], [8, 9, 5]]])
    roots = vxt.three_nn(queries, points, device=device)[0].sqrt()
    roots[..., :2].sum().backward()
    torch.testing.assert_close(points.grad, points.new_tensor([[[0, 0, 0], [0.6, 0.8, 0]]]))
    torch.testing.assert_close(queries.grad, points.new_tensor([[[-0.6, -0.8, 0]]]))


def test_a_square_of_zero_keeps_its_curvature(device):
    points = torch.eye(3, dtype=torch.float64)[None]
    hessian = torch.autograd.functional.hessian(
        lambda query: vxt.three_nn(query[None, None], points, device=device)[0][0, 0, 0],
        points[0, 0],
    )
    assert torch.equal(hessian, 2 * points[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_results_have_the_same_bits_with_and_without_gradients(device, rng, dtype):
    arrays = rng.random((300, 3)), rng.random((200, 3)), rng.normal(size=(300, 2))
    arrays[2][::7] = np.inf

    def search(points, queries, values):
        return (
            *vxt.knn(points, queries, 5, radius=0.15, device=device),
            *vxt.three_nn(queries[None], points[None], device=device),
            vxt.interpolate(points, values, queries, 4, 2, radius=0.1, device=device),
        )

    learned = leaves(*arrays, dtype=dtype)
    found = search(*learned)
    expected = search(*(leaf.detach() for leaf in learned))
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
    loss = sum(out[out.isfinite()].sum() for out in found)
    assert all(grad.isfinite().all() and grad.any() for grad in torch.autograd.grad(loss, learned))


def test_points_may_be_of_another_dtype_than_their_queries(device):
    (queries,) = leaves([[3, 4]], dtype=torch.float32)
    vxt.knn([[0, 0], [9, 9]], queries, 1, device=device)[0].sum().backward()
    torch.testing.assert_close(queries.grad, torch.tensor([[0.6, 0.8]]))


def test_interpolation_gives_the_slope_between_points_and_none_on_one(device):
    points, queries = leaves([[0, 0], [4, 0]], [[1, 0], [4, 0]])
    vxt.interpolate(points, [10, 50], queries, device=device).sum().backward()
    torch.testing.assert_close(queries.grad, points.new_tensor([[10, 0], [0, 0]]))
    torch.testing.assert_close(points.grad, points.new_tensor([[-7.5, 0], [-2.5, 0]]))


def test_no_points_and_no_queries(device):
    none, some = leaves(np.zeros((0, 3)), np.eye(3))
    for points, queries in [(none, some), (some, none)]:
        vxt.knn(points, queries, 2, device=device)[0].sum().backward()
    assert not some.grad.any()


def test_the_gradient_on_a_real_scan_repeats(device, scan_points):
    (points,) = leaves(scan_points("room_scan1.pcd")[:20_000], dtype=torch.float32)
    first, second = (
        torch.autograd.grad(vxt.knn(points, points, 8, device=device)[0].sum(), points)[0]
        for _ in range(2)
    )
    assert torch.equal(first, second)
    # The sum is of degree 1 in the points, whose duplicates add nothing to it.
    total = vx.knn(points.detach(), points.detach(), 8, device=device)[0].double().sum()
    assert (first.double() * points).sum().item() == pytest.approx(total.item(), rel=1e-4)


def test_a_cloud_is_measured_in_its_own_units_as_the_plain_functions_do(scan_path):
    cloud = vx.read(scan_path("bmx_2010.las"))  # z is in feet
    (queries,) = leaves(cloud.points[:50] + 0.3)
    fixed, heights = queries.numpy(force=True), cloud["z"]
    for found, expected in [
        (vxt.knn(cloud, queries, 4)[0], vx.knn(cloud, fixed, 4)[0]),
        (vxt.interpolate(cloud, heights, queries), vx.interpolate(cloud, heights, fixed)),
        (vxt.furthest_points(cloud, 200), vx.furthest_points(cloud, 200)),
    ]:
        np.testing.assert_allclose(found.detach(), expected, rtol=1e-12)
    with pytest.raises(ValueError, match="to_crs"):
        vxt.first_within(cloud.to_crs("EPSG:4326"), queries, 1, 4)
