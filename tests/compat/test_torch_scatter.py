"""Against loops that do what torch_scatter's kernels do."""

import math

import numpy as np
import pytest

from torch_cases import PLACE, torch
from voxlens.compat import torch_scatter as ts

SIZE = 5
# The shapes of src and of index, and dim.
LAYOUTS = {
    "flat": ((9,), (9,), 0),
    "rows": ((9, 2), (9,), 0),
    "middle": ((2, 9, 3), (9,), -2),
    "column": ((9, 2), (9, 1), 0),
    "each row its own": ((2, 9, 3), (2, 9), 1),
    "each entry its own": ((2, 9), (2, 9), -1),
    "nothing": ((0, 2), (0,), 0),
}
PLAIN = {
    "sum": torch.sum,
    "mul": torch.prod,
    "mean": lambda x: (
        x.sum() / max(len(x), 1) if x.is_floating_point() else x.sum() // max(len(x), 1)
    ),
    "min": lambda x: x[x.argmin()] if len(x) else x.sum(),
    "max": lambda x: x[x.argmax()] if len(x) else x.sum(),
    "std": lambda x: ((x - x.mean()).square().sum() / (max(len(x) - 1, 1) + 1e-6)).sqrt(),
    "logsumexp": lambda x: x.logsumexp(0) if len(x) else x.sum(),
}


def put(values, dtype=None):
    return torch.tensor(values, dtype=dtype, device=PLACE)


def make(rng, layout, dtype=torch.float64):
    """Small whole numbers, so that minima and maxima tie. Group 1 is empty."""
    shape, index_shape, dim = LAYOUTS[layout]
    src = put(rng.choice([-3, -1, 2, 3], shape), dtype).requires_grad_(dtype.is_floating_point)
    return src, put(rng.choice([0, 2, 3], index_shape)), dim


def by_loop(function, src, index, dim, size=SIZE):
    """`function(values, places)` of each group in each line along `dim`."""
    lines, indices = (x.movedim(dim, -1) for x in (src, ts.broadcast(index, src, dim)))
    count = math.prod(lines.shape[:-1])
    found = [
        function(line[groups == group], (groups == group).nonzero()[:, 0])
        for line, groups in zip(*(x.reshape(count, -1) for x in (lines, indices)), strict=True)
        for group in range(size)
    ]
    return torch.stack(found).view(*lines.shape[:-1], size).movedim(-1, dim)


def assert_same(found, expected, src):
    torch.testing.assert_close(found, expected.to(found.dtype))
    assert found.is_contiguous()
    if src.requires_grad and src.numel():
        gradients = (torch.autograd.grad(x.sin().sum(), src) for x in (found, expected))
        torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("reduce", ["sum", "mul", "mean", "min", "max"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.int32])
def test_scatter(rng, layout, reduce, dtype):
    src, index, dim = make(rng, layout, dtype)
    found = ts.scatter(src, index, dim, dim_size=SIZE, reduce=reduce)
    assert found.dtype == dtype
    assert_same(found, by_loop(lambda x, _: PLAIN[reduce](x), src, index, dim), src)
    assert ts.scatter(src, index, dim, reduce=reduce).shape[dim] == (4 if src.numel() else 0)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_place_of_a_maximum_is_the_first_or_past_the_end(rng, layout):
    src, index, dim = make(rng, layout)
    none = put(src.shape[dim])
    expected = by_loop(lambda x, places: places[x.argmax()] if len(x) else none, src, index, dim)
    torch.testing.assert_close(ts.scatter_max(src, index, dim, dim_size=SIZE)[1], expected)
    torch.testing.assert_close(ts.scatter_min(-src, index, dim, dim_size=SIZE)[1], expected)


def test_nan_and_the_wrong_infinity_never_win():
    src, index = put([np.nan, 1, np.nan, -np.inf, np.inf]), put([0, 0, 1, 2, 3])
    values, places = ts.scatter_max(src, index)
    assert (values.tolist(), places.tolist()) == ([1, 0, 0, np.inf], [1, 5, 5, 4])


@pytest.mark.parametrize("layout", ["rows", "middle", "each entry its own"])
def test_composites(rng, layout):
    src, index, dim = make(rng, layout)
    src = (src + put(rng.random(src.shape)) + 900).detach().requires_grad_()
    with torch.no_grad():
        expected = by_loop(lambda x, _: PLAIN["std"](x), src, index, dim)
        assert_same(ts.scatter_std(src, index, dim, dim_size=SIZE), expected, src.detach())
    sums = by_loop(lambda x, _: PLAIN["logsumexp"](x), src, index, dim)
    logs = src - sums.gather(dim, ts.broadcast(index, src, dim))
    for found, expected in [
        (ts.scatter_logsumexp(src, index, dim, dim_size=SIZE), sums),
        (ts.scatter_log_softmax(src, index, dim), logs),
        (ts.scatter_softmax(src, index, dim), logs.exp()),
    ]:
        torch.testing.assert_close(found, expected)
        gradients = (torch.autograd.grad(x.sin().sum(), src, None, True) for x in (found, expected))
        torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("reduce", "expected"),
    [("add", [6, 2, 5]), ("mul", [6, 2, 6]), ("mean", [3, 2, 5]), ("min", [1, 2, 2])],
)
def test_scatter_combines_with_out_and_csr_overwrites_it(reduce, expected):
    src, out = put([1.0, 3, 3]), put([2.0, 2, 2])
    assert ts.scatter(src, put([0, 0, 2]), out=out, reduce=reduce) is out
    assert out.tolist() == expected
    if reduce != "mul":
        assert ts.segment_csr(src, put([0, 2, 2, 3]), out, reduce) is out
        assert torch.equal(out, ts.scatter(src, put([0, 0, 2]), reduce=reduce))


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize(
    ("shape", "indptr"),
    [
        ((9, 2), [0, 3, 3, 9]),
        ((9,), [2, 3, 3, 7]),
        ((2, 9, 3), [[0, 3, 3, 9]]),
        ((2, 9), [[0, 3, 3, 9], [1, 1, 5, 8]]),
    ],
)
def test_segments(rng, reduce, shape, indptr):
    src, indptr = put(rng.normal(size=shape)).requires_grad_(), put(indptr)
    dim = indptr.ndim - 1
    index = (torch.arange(9, device=PLACE)[:, None] >= indptr[..., None, :]).sum(-1) - 1
    expected = by_loop(lambda x, _: PLAIN[reduce](x), src, index, dim, 3)
    assert_same(ts.segment_csr(src, indptr, reduce=reduce), expected, src)
    by_csr = getattr(ts, f"segment_{reduce}_csr")(src, indptr)
    if index.min() == 0:
        torch.testing.assert_close(getattr(ts, f"segment_{reduce}_coo")(src, index), by_csr)
        values = expected.detach().requires_grad_()
        for spread in (ts.gather_coo(values, index), ts.gather_csr(values, indptr)):
            assert_same(spread, values.gather(dim, ts.broadcast(index, src, dim)), values)


def test_a_mean_of_integers_is_floored_but_csr_truncates():
    src = put([-1, -2])
    assert ts.segment_mean_coo(src, put([0, 0])).tolist() == [-2]
    assert ts.segment_mean_csr(src, put([0, 2])).tolist() == [-1]


def test_gather_csr_leaves_the_rest_of_out():
    out = ts.gather_csr(put([1.0, 2]), put([1, 2, 4]), put([9.0] * 5))
    assert out.tolist() == [9, 1, 2, 2, 9]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_counts_past_its_whole_numbers(dtype):
    src = torch.full((70_000,), 3, dtype=dtype, device=PLACE)
    mean = ts.scatter_mean(src, torch.zeros_like(src, dtype=torch.int64))
    assert (mean.dtype, mean.tolist()) == (dtype, [3])


def test_it_compiles_as_one_graph(rng):
    def attend(src, index):
        weighted = ts.scatter_softmax(src, index, 0, SIZE) * src
        return ts.scatter_max(weighted, index, 0, dim_size=SIZE)[0]

    src, index, _ = make(rng, "rows")
    compiled = torch.compile(attend, backend="aot_eager", fullgraph=True)
    assert_same(compiled(src, index), attend(src, index), src)


def test_bad_input():
    src, index = put([1.0, 2]), put([0, 3])
    with pytest.raises(IndexError, match=r"index\[1\] is 3"):
        ts.scatter_sum(src, index, dim_size=3)
    with pytest.raises(ValueError, match="reduce is 'std'"):
        ts.scatter(src, index, reduce="std")
    with pytest.raises(IndexError, match="dim is 1"):
        ts.scatter(src, index, 1)
    with pytest.raises(ValueError, match="floating-point"):
        ts.scatter_softmax(index, index)
