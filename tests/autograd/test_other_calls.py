"""The calls that are not operators, among PyTorch's compiler and its gradients."""

import pickle
import subprocess
import sys

import pytest

import voxlens as vx
from torch_cases import make_inputs, torch, vxt
from voxlens.runtime import _pytorch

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


def test_a_lost_gradient_warns_once_and_names_the_cure(monkeypatch, recwarn):
    monkeypatch.setattr(_pytorch, "_warned", set())
    t = make_inputs()
    points, values, grid = t["points"], t["values"], vx.voxelize(t["points"], 0.5)
    with torch.no_grad():
        grid.pool(values)
    grid.pool(values.detach())
    vxt.pool(grid, values)
    assert not recwarn.list
    for _ in range(2):
        grid.pool(values)
        vx.interpolate(points, values=values, queries=points)
        vx.NeighborIndex(values)
    assert {warning.filename for warning in recwarn} == {__file__}
    pooled, blended, indexed = (str(warning.message) for warning in recwarn)
    assert "voxlens.torch.pool," in pooled
    assert "voxlens.torch.interpolate," in blended
    assert indexed.startswith("NeighborIndex was given")


def test_functions_still_pickle():
    for function in (vx.knn, vx.neighbors.knn, vx.ops.three_nn, vx.VoxelGrid.pool, vxt.gather):
        assert pickle.loads(pickle.dumps(function)) is function
