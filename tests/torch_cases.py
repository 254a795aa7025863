"""A call of every operator in `voxlens.torch`, on tensors that are on a GPU where there is one."""

import numpy as np
import pytest

import voxlens as vx

torch = pytest.importorskip("torch")
vxt = vx.torch

PLACE = "cuda:0" if torch.cuda.is_available() else "cpu"
GRADED = ("sum", "mean", "min", "max", "first", "mode", "std", "median", "p30")
LEARNED = ("values", "totals", "features", "weights", "spread", "kernel", "bias")


def make_inputs(seed=0, n=24, dtype=torch.float32):
    """n points in three clouds, of which one is empty, and a third as many queries."""
    rng, m = np.random.default_rng(seed), n // 3
    cut = n // 4 + seed
    arrays = {
        "points": rng.random((n, 3)),
        "queries": rng.random((m, 3)),
        "splits": [0, cut, cut, n],
        "query_splits": [0, m // 2, m // 2, m],
        "halves": [0, cut, n],
        "counts": [2, 0, 3 + seed],
        "index": rng.integers(5, size=n),
        "lists": rng.integers(-1, n, size=(m, 4)),
        "triples": rng.integers(n, size=(1, m, 3)),
        "values": rng.normal(size=(n, 2)),
        "totals": rng.normal(size=(6, 2)),
        "features": rng.normal(size=(1, 2, n)),
        "weights": rng.normal(size=(1, m, 3)),
        "spread": rng.normal(size=(1, 2, m)),
        "kernel": rng.normal(size=(4, 2, 3)) / 2,
        "bias": rng.normal(size=3),
        "windows": np.stack([rng.permutation(n)[:m] - 1 for _ in range(4)], axis=1),
    }
    given = {name: torch.tensor(array, device=PLACE) for name, array in arrays.items()}
    return {
        name: x.to(dtype).requires_grad_(name in LEARNED) if x.is_floating_point() else x
        for name, x in given.items()
    }


def leaves(*arrays, dtype=torch.float64):
    return [torch.tensor(array, dtype=dtype, requires_grad=True) for array in arrays]


def _batches(t):
    return {"splits": t["splits"], "query_splits": t["query_splits"]}


def _by_index(reduce):
    return lambda t: vxt.index_reduce(t["values"], t["index"], t["totals"].shape[0], reduce=reduce)


def _by_segment(reduce):
    return lambda t: vxt.segment_reduce(t["values"], t["splits"], reduce)


# Those whose results' shapes follow from their arguments' shapes.
FIXED = {
    "knn": lambda t: vxt.knn(t["points"], t["queries"], 3, radius=0.6, **_batches(t)),
    "knn of one cloud": lambda t: vxt.knn(t["points"], t["points"], 16),
    "knn of learned points": lambda t: vxt.knn(t["values"], t["totals"], 3)[0].to(
        t["values"].dtype
    ),
    "chamfer": lambda t: vxt.chamfer(t["values"], t["totals"]).to(t["values"].dtype),
    "chamfer of batches": lambda t: vxt.chamfer(t["points"], t["queries"], **_batches(t))[::2],
    "first_within": lambda t: vxt.first_within(t["points"], t["queries"], 0.6, 4, **_batches(t)),
    "furthest_points": lambda t: vxt.furthest_points(t["points"], 4, splits=t["halves"], start=1),
    "interpolate": lambda t: vxt.interpolate(t["points"], t["values"], t["queries"], **_batches(t)),
    "interpolate labels": lambda t: vxt.interpolate(t["points"], t["index"], t["queries"], 1),
    "three_nn": lambda t: vxt.three_nn(t["queries"][None], t["points"][None]),
    "ball_query": lambda t: vxt.ball_query(t["points"][None], t["queries"][None], 0.5, 4),
    "furthest_point_sampling": lambda t: vxt.furthest_point_sampling(t["points"][None], 5),
    "three_interpolate": lambda t: vxt.three_interpolate(t["features"], t["triples"], t["weights"]),
    "three_interpolate_grad": lambda t: vxt.three_interpolate_grad(
        t["spread"], t["triples"], t["weights"], t["points"].shape[0]
    ),
    "gather": lambda t: vxt.gather(t["values"], t["lists"]),
    "sparse_conv": lambda t: vxt.sparse_conv(t["values"], t["kernel"], t["windows"], t["bias"]),
    "sparse_conv of shared inputs": lambda t: vxt.sparse_conv(
        t["values"], t["kernel"], t["lists"] // 4
    ),
    "index_add": lambda t: vxt.index_add(t["totals"], t["index"], t["values"]),
    "index_add by columns": lambda t: vxt.index_add(
        t["totals"].T, t["index"], t["values"].T, axis=1
    ),
    **{f"index {reduce}": _by_index(reduce) for reduce in (*GRADED, "count", "argmax")},
    **{f"segment {reduce}": _by_segment(reduce) for reduce in (*GRADED, "count", "argmax")},
}
CALLS = FIXED | {
    "furthest_points of each": lambda t: vxt.furthest_points(
        t["points"], t["counts"], splits=t["splits"]
    ),
    "spaced_within": lambda t: vxt.spaced_within(
        t["points"], t["queries"], 3, 0.2, 0.7, t["splits"], t["query_splits"]
    ),
    "edges_within": lambda t: vxt.edges_within(
        t["points"], t["queries"], 300, 0.6, t["splits"], t["query_splits"], None
    ),
    "index_reduce without a size": lambda t: vxt.index_reduce(t["values"], t["index"]),
}


def results(call, inputs):
    out = call(inputs)
    return list(out) if isinstance(out, (tuple, list)) else [out]


def with_gradients(call, inputs):
    found = results(call, inputs)
    losses = [out.sin().sum() for out in found if out.requires_grad]
    learned = [inputs[name] for name in LEARNED]
    gradients = torch.autograd.grad(losses, learned, allow_unused=True) if losses else ()
    return [out.detach() for out in found] + [grad for grad in gradients if grad is not None]
