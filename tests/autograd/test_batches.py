"""Ragged batches, gathering and pooling, against loops and PyTorch's own operators."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest

import voxlens as vx
from torch_cases import CALLS, GRADED, PLACE, make_inputs, torch, vxt

PLAIN = {
    "sum": lambda rows: rows.sum(0),
    "mean": lambda rows: rows.mean(0),
    "min": lambda rows: rows.amin(0),
    "max": lambda rows: rows.amax(0),
    "first": lambda rows: rows[0],
    "mode": lambda rows: rows.amin(0),  # of distinct values
    "std": lambda rows: rows.std(0, correction=0),
    "median": lambda rows: rows.quantile(0.5, dim=0),
    "p30": lambda rows: rows.quantile(0.3, dim=0),
}


@pytest.fixture
def t():
    return make_inputs(dtype=torch.float64)


def assert_same_with_gradient(found, expected, values):
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(out.sin().sum(), values) for out in (found, expected))
    torch.testing.assert_close(*gradients)


def by_loop(values, index, size, reduce):
    groups = [values[index == group] for group in range(size)]
    return torch.stack([PLAIN[reduce](g) if len(g) else values.new_zeros(2) for g in groups])


@pytest.mark.parametrize("reduce", GRADED)
def test_reductions_by_index_and_by_segment(device, t, reduce):
    values, index, splits = t["values"], t["index"], t["splits"]
    index[0] = 6  # a group of one, after an empty one
    found = vxt.index_reduce(values.T, index, reduce=reduce, axis=1, device=device).T
    assert_same_with_gradient(found, by_loop(values, index, 7, reduce), values)
    found = vxt.segment_reduce(values, splits.tolist(), reduce, device=device)
    index = torch.repeat_interleave(splits.diff())
    assert_same_with_gradient(found, by_loop(values, index, 3, reduce), values)


@pytest.mark.parametrize("name", ["gather", "interpolate", "segment std", "index median"])
def test_gradients_of_second_order(t, name):
    def call(values):
        return CALLS[name](t | {"values": values})

    assert torch.autograd.gradcheck(call, t["values"], fast_mode=True)
    assert torch.autograd.gradgradcheck(call, t["values"], fast_mode=True)


def test_gather_gives_zeros_for_padding(device, t):
    values, lists = t["values"], t["lists"]
    assert (lists < 0).any()
    expected = torch.cat([values, values.new_zeros(1, 2)])[lists]
    assert_same_with_gradient(vxt.gather(values, lists, device=device), expected, values)
    assert torch.equal(vxt.gather(values, lists[0, 0], device=device), expected[0, 0])
    for wrong in (-2, len(values)):
        with pytest.raises(IndexError, match=rf"index\[1\] is {wrong}"):
            vxt.gather(values, [0, wrong], device=device)


def test_gathers_backward_pass_repeats_bit_for_bit(device):
    t = make_inputs(n=30_000)
    out = vxt.gather(t["values"], t["lists"] % 50, device=device)
    grad = out.detach().sin().flip(0)
    first, *others = (torch.autograd.grad(out, t["values"], grad, True)[0] for _ in range(4))
    assert all(torch.equal(first, other) for other in others)


def test_a_batch_is_a_loop_over_its_clouds(device, t):
    points, values, queries = t["points"], t["values"], t["queries"]
    batches = {"splits": t["splits"], "query_splits": t["query_splits"], "device": device}
    pairs = zip(
        *(itertools.pairwise(t[s].tolist()) for s in ("splits", "query_splits")), strict=True
    )
    nearest, blends, samples = [], [], []
    for ((start, stop), asked), count in zip(pairs, t["counts"].tolist(), strict=True):
        cloud, own = points[start:stop], queries[slice(*asked)]
        nearest.append(start + torch.cdist(own, cloud).argsort(dim=1)[:, :3].reshape(-1, 3))
        blends.append(vxt.interpolate(cloud, values[start:stop], own, device=device))
        samples.append(start + vxt.furthest_point_sampling(cloud[None], count, device=device)[0])
    assert torch.equal(vxt.knn(points, queries, 3, **batches)[1], torch.cat(nearest))
    blend = vxt.interpolate(points, values, queries, **batches)
    assert_same_with_gradient(blend, torch.cat(blends), values)
    found = vxt.furthest_points(points, t["counts"], splits=t["splits"], device=device)
    assert torch.equal(found, torch.cat(samples))


@pytest.mark.parametrize("reduce", GRADED)
@pytest.mark.parametrize("dropped", [False, True])
def test_pool_and_unpool(device, t, reduce, dropped):
    points, values = t["points"].cpu().numpy(), t["values"]
    if dropped:
        points[3], values.data[3] = np.nan, np.nan
    grid = vx.voxelize(points, 0.5, device=device)
    inverse = torch.tensor(grid.inverse, device=PLACE)
    grid.inverse[:] = 0  # the user's own copy
    pooled = by_loop(values, inverse, len(grid), reduce)
    with torch.no_grad():
        torch.testing.assert_close(vxt.pool(grid, values, reduce), pooled)
    expected = torch.cat([pooled, values.new_zeros(1, 2)])[inverse]
    assert_same_with_gradient(vxt.unpool(grid, vxt.pool(grid, values, reduce)), expected, values)


@pytest.mark.parametrize("fill", [np.float32(2), 10**30, True, -np.inf])
def test_any_number_fills(t, fill):
    assert vxt.segment_reduce(t["values"], t["splits"], fill=fill)[1].tolist() == [float(fill)] * 2


def test_the_manuals_example_runs():
    page, names = Path(__file__).parents[2] / "docs" / "pytorch.md", {}
    exec(re.search(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S)[1], names)
    assert names["features"].grad.sum().item() == pytest.approx(2 * 32)


def test_errors_name_the_argument(t):
    grid = vx.voxelize(t["points"], 0.5)
    with pytest.raises(ValueError, match="24 rows, one for each point"):
        vxt.pool(grid, t["totals"])
    with pytest.raises(ValueError, match="one for each voxel"):
        vxt.unpool(grid, t["values"])
    with pytest.raises(ValueError, match=r"splits\[2\]"):
        vxt.segment_reduce(t["values"], [0, 9, 5, 24])
    with pytest.raises(TypeError, match=r"k is 2\.5"):
        vxt.knn(t["points"], t["points"], 2.5)
    with pytest.raises(ValueError, match="reduce is None"):
        vxt.index_reduce(t["values"], t["index"], reduce=None)
    with pytest.raises(TypeError, match="device is 3"):
        vxt.gather(t["values"], t["index"], device=3)
