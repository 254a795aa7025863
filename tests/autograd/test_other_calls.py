"""The calls that are not operators, among PyTorch's compiler and its gradients."""

import pickle
import subprocess
import sys

import pytest

import voxlens as vx
from torch_cases import make_inputs, torch, vxt

forward_ad = torch.autograd.forward_ad
CALLS = {
    "knn": lambda x, index, grid, table: vx.knn(x, x, 3)[0],
    "a package's knn": lambda x, index, grid, table: vx.neighbors.knn(x, x, k=3)[0],
    "three_nn": lambda x, index, grid, table: vx.ops.three_nn(x[None], x[None])[0],
    "radius": lambda x, index, grid, table: index.radius(x, 0.5)[0],
    "a constructor": lambda x, index, grid, table: (vx.NeighborIndex(x), x)[1],
    "a property": lambda x, index, grid, table: grid.centroids + x[0],
    "pool": lambda x, index, grid, table: grid.pool(x),
    "find": lambda x, index, grid, table: table.find(x.long())[0],
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_one_graph_break(name):
    points = make_inputs()["points"]
    grid = vx.voxelize(points, 0.5)
    objects = vx.NeighborIndex(points), grid, grid.table
    graphs = []

    def function(x):
        return CALLS[name](x.sin(), *objects).cos()

    def record(graph, inputs):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
    found = torch.compile(function, backend=record)(points)
    assert torch.equal(found, function(points))
    assert len(torch._dynamo.utils.counters["graph_break"]) == 1
    assert 2 <= len(graphs) <= 3  # before and after, and the lambda's own arithmetic


def test_the_compiler_may_be_loaded_later_and_meet_a_call_in_a_loop():
    program = """
import sys, voxlens as vx
assert "torch" not in sys.modules
import torch

def function(x):
    for k in (1, 2):
        x = x + vx.NeighborIndex(x).radius(x, 0.5, k)[0].sum()
    return x

points = torch.eye(3) / 4
assert torch.equal(torch.compile(function, backend="eager")(points), function(points))
assert "voxlens.torch" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def floor_under(points):
    """A volume that has a distance at each of the points."""
    volume = vx.TSDFVolume(1)
    volume.add_points(points * points.new_tensor([1, 1, 0]), (0, 0, 9))
    return volume


# Each is a function of the points, and the cure that its error names.
WITHOUT_DERIVATIVE = {
    "knn": (lambda x: vx.knn(x, x, 3)[0], "torch.knn,"),
    "three_nn": (lambda x: vx.ops.three_nn(x[None], x[None])[0], "torch.three_nn,"),
    "interpolate": (lambda x: vx.interpolate(x.detach(), values=x, queries=x.detach()), "late,"),
    "index_reduce": (lambda x: vx.index_reduce(x, [0] * len(x)), "torch.index_reduce,"),
    "an index's points": (lambda x: vx.NeighborIndex(x).radius(x.detach(), 0.5)[0], "torch.knn,"),
    "its queries": (lambda x: vx.NeighborIndex(x.detach()).knn(x, 2)[0], "torch.knn,"),
    "centroids": (lambda x: vx.voxelize(x, 0.5).centroids, "torch.pool,"),
    "pool": (lambda x: vx.voxelize(x.detach(), 0.5).pool(x), "torch.pool,"),
    "normals": (lambda x: vx.normals(x), "detach"),
    "features": (lambda x: vx.features(x)["planarity"], "detach"),
    "a volume's distance": (lambda x: floor_under(x.detach()).distance(x), "detach"),
}


@pytest.mark.parametrize("name", WITHOUT_DERIVATIVE)
def test_asking_for_a_derivative_that_would_be_lost_is_an_error_with_the_cure(name):
    function, cure = WITHOUT_DERIVATIVE[name]
    points = make_inputs()["points"].requires_grad_()
    found = function(points)
    assert torch.equal(found, function(points.detach()))
    with pytest.raises(ValueError, match=f"has no derivative.*{cure}"):
        (found.mul_(2).sum() + points.sum()).backward()
    with forward_ad.dual_level(), pytest.raises(ValueError, match=f"has no derivative.*{cure}"):
        function(forward_ad.make_dual(points.detach(), torch.ones_like(points)))
    with pytest.raises(TypeError, match=r"inside a transform of torch\.func"):
        torch.func.grad(lambda x: function(x).sum())(points.detach())
    with torch.no_grad():
        assert not function(points).requires_grad


def test_what_no_graph_could_follow_is_refused_before_anything_changes():
    points = make_inputs()["points"].requires_grad_()
    keys = torch.arange(24, device=points.device)[:, None]
    table = vx.HashMap(8, "int64", (1,), ["float32"] * 2, [(3,)] * 2)
    world, totals = vx.VoxelMap(0.5), torch.zeros(1, 3, device=points.device)
    volume, camera = vx.TSDFVolume(0.1), (torch.eye(3), torch.eye(4))
    for refused in [
        lambda: vx.index_add(totals, [0] * 24, points),
        lambda: table.insert(keys, [points.detach(), points]),
        lambda: world.add(points),
        lambda: volume.add_points(points, (0, 0, 9)),
        lambda: volume.add_depth(points, *camera),
        lambda: vx.from_depth(points, *camera),
        lambda: vx.voxel_downsample(points, 0.5),
        lambda: vx.knn(points.numpy(force=True), points, 1),
    ]:
        with pytest.raises(ValueError, match="has no derivative"):
            refused()
    assert (len(table), len(world), len(volume.table), totals.any()) == (0, 0, 0, False)


@pytest.mark.filterwarnings("error")
def test_indices_and_grids_lose_nothing():
    points = make_inputs()["points"].requires_grad_()
    grid, near = vx.voxelize(points, 0.5), vx.knn(points, points, 3)[1]
    samples = points[vx.furthest_points(points, 4)]
    constant = grid.pool(torch.ones_like(points)).sum() + grid.centers.sum()
    loss = vxt.gather(points, near).sum() + vxt.pool(grid, points, "sum").sum() + samples.sum()
    (loss + constant).backward()
    assert points.grad.sum() == 3 * (24 * 3 + 24 + 4)


def test_functions_still_pickle():
    for function in (vx.knn, vx.neighbors.knn, vx.ops.three_nn, vx.VoxelGrid.pool, vxt.gather):
        assert pickle.loads(pickle.dumps(function)) is function
