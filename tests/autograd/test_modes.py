"""Every function, in every way that PyTorch differentiates, against finite differences.

All real inputs move along a line, coordinates too. That makes a loss a function of one number.
"""

import functools

import pytest

import voxlens as vx
from torch_cases import CALLS, PLACE, make_inputs, results, torch, vxt
from voxlens.compat import pointops, torch_scatter

forward_ad, func = torch.autograd.forward_ad, torch.func
# Under vmap, PyTorch calls an operator once for each member, and says so.
pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop")

INPUTS = {name: x.detach() for name, x in make_inputs(1, dtype=torch.float64).items()}
INPUTS["sorted"] = INPUTS["index"].sort()[0]
INPUTS["each"] = torch.stack([INPUTS["index"], INPUTS["sorted"]], dim=1)
_random = torch.Generator().manual_seed(1)
DIRECTIONS = {
    name: torch.randn(x.shape, dtype=x.dtype, generator=_random).to(PLACE)
    for name, x in INPUTS.items()
    if x.is_floating_point()
}
GRID = vx.voxelize(INPUTS["points"].index_fill(0, INPUTS["index"][:1], torch.nan), 0.5)


def _scatter(name, index):
    return lambda t: getattr(torch_scatter, name)(t["values"], t[index], 0, dim_size=5)


def _segment(name, index):
    return lambda t: getattr(torch_scatter, name)(t["values"], t[index])


def _offsets(t):
    return t["points"], t["splits"][1:], t["queries"], t["query_splits"][1:]


def _with_zeros(t):
    """The first three entries are 0 where the line starts, and two of them share a group."""
    values = t["values"] - INPUTS["values"] * (torch.arange(24, device=PLACE) < 3)[:, None]
    return values[:6], torch.tensor([0, 1, 1, 0, 1, 3], device=PLACE)


_SCATTERS = ("sum", "mean", "mul", "min", "max", "std", "logsumexp", "softmax", "log_softmax")
_SEGMENTS = ("sum", "mean", "min", "max")
_OF_INTEGERS = ("first_within", "furthest", "ball_query", "edges", "labels", "count", "argmax")
CASES = {
    **{name: CALLS[name] for name in CALLS if not any(word in name for word in _OF_INTEGERS)},
    "interpolate integers": lambda t: vxt.interpolate(t["points"], t["index"], t["queries"], 4, 2),
    "interpolate within a radius": lambda t: vxt.interpolate(
        t["points"], t["values"], t["queries"], radius=0.25
    ),
    "interpolate on its points": lambda t: vxt.interpolate(t["points"], t["values"], t["points"]),
    "three_nn of two": lambda t: vxt.three_nn(
        t["queries"].view(2, 4, 3), t["points"][:4].view(2, 2, 3)
    ),
    "index_add to a constant": lambda t: vxt.index_add(INPUTS["totals"], t["index"], t["values"]),
    "index_add of a constant": lambda t: vxt.index_add(t["totals"], t["index"], INPUTS["values"]),
    "index_reduce by columns": lambda t: vxt.index_reduce(
        t["values"].T, t["index"], 6, reduce="std", axis=1
    ),
    "sparse_conv of constants": lambda t: vxt.sparse_conv(
        INPUTS["values"], INPUTS["kernel"], t["windows"], t["bias"]
    ),
    "pool": lambda t: vxt.pool(GRID, t["values"]),
    "unpool": lambda t: vxt.unpool(GRID, t["values"][: len(GRID)]),
    **{
        f"scatter_{how} by {index}": _scatter(f"scatter_{how}", index)
        for how in _SCATTERS
        for index in ("index", "each")
    },
    **{f"segment_{how}_coo": _segment(f"segment_{how}_coo", "sorted") for how in _SEGMENTS},
    **{f"segment_{how}_csr": _segment(f"segment_{how}_csr", "splits") for how in _SEGMENTS},
    "scatter into out": lambda t: torch_scatter.scatter_sum(
        t["values"], t["index"], 0, t["totals"].clone()
    ),
    "scatter_std of one entry": lambda t: torch_scatter.scatter_std(
        t["values"][:3], t["splits"].new_tensor([0, 0, 1]), 0
    ),
    "gather_coo": lambda t: torch_scatter.gather_coo(t["totals"], t["sorted"]),
    "gather_csr": lambda t: torch_scatter.gather_csr(t["totals"][:3], INPUTS["splits"]),
    "pointops.knn_query": lambda t: pointops.knn_query(8, *_offsets(t)),
    "pointops.ball_query": lambda t: pointops.ball_query(3, 0.6, 0, *_offsets(t)),
    "pointops.knn_query_and_group": lambda t: pointops.knn_query_and_group(
        t["values"], *_offsets(t), nsample=8, with_xyz=True
    ),
    "pointops.ball_query_and_group": lambda t: pointops.ball_query_and_group(
        t["values"], *_offsets(t), max_radio=0.6, nsample=3, with_xyz=True
    ),
    "pointops.interpolation": lambda t: pointops.interpolation(
        t["points"], t["queries"], t["values"], t["splits"][1:], t["query_splits"][1:]
    ),
}


def loss_along_the_line(*calls):
    def loss(step):
        moved = INPUTS | {name: INPUTS[name] + step * way for name, way in DIRECTIONS.items()}
        found = [out for call in calls for out in results(call, moved) if out.is_floating_point()]
        # Without the padding, and with a curvature, so that second derivatives are not 0.
        return sum((1 + 2 * torch.where(out.abs() < 1e4, out, 0)).sin().sum() for out in found)

    return loss


def number(value):
    return torch.tensor(value, dtype=torch.float64, device=PLACE)


def by_differences(loss, step=1e-5):
    below, here, above = (loss(number(place)) for place in (-step, 0.0, step))
    return (above - below) / (2 * step), (above - 2 * here + below) / step**2


def backward(function):
    def derivative(x):
        x = x if x.requires_grad else x.requires_grad_()
        return torch.autograd.grad(function(x), x, create_graph=True)[0]

    return derivative


def dual(function):
    def derivative(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x * 0 + 1))).tangent

    return derivative


def jvp(function):
    return lambda x: func.jvp(function, (x,), (torch.ones_like(x),))[1]


def over_vmap(transform):
    return lambda function: transform(lambda x: func.vmap(function)(x.expand(2)).mean())


FIRST = {
    "backward": backward,
    "dual": dual,
    "jvp": jvp,
    "grad": func.grad,
    "jacrev": func.jacrev,
    "jacfwd": func.jacfwd,
}
SECOND = {
    "backward of backward": (backward, backward),
    "dual of backward": (dual, backward),
    "backward of dual": (backward, dual),
    "backward of jvp": (backward, jvp),
    "jvp of jvp": (jvp, jvp),
    "jvp of grad": (jvp, func.grad),
    "grad of jvp": (func.grad, jvp),
    "grad of grad": (func.grad, func.grad),
    "hessian": (func.jacfwd, func.jacrev),
}
assert_first = functools.partial(torch.testing.assert_close, rtol=1e-6, atol=1e-5)
assert_second = functools.partial(torch.testing.assert_close, rtol=1e-4, atol=5e-3)


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives(name):
    loss = loss_along_the_line(CASES[name])
    first, second = by_differences(loss)
    assert min(first.abs(), second.abs()) > 0.02  # or zeros would pass
    assert_first(
        {mode: way(loss)(number(0.0)) for mode, way in FIRST.items()}, dict.fromkeys(FIRST, first)
    )
    found = {mode: outer(inner(loss))(number(0.0)) for mode, (outer, inner) in SECOND.items()}
    assert_second(found, dict.fromkeys(SECOND, second))


@pytest.mark.parametrize("name", CASES)
def test_derivatives_through_vmap(name):
    """Inside it, a tensor does not show that it requires a gradient."""
    loss = loss_along_the_line(CASES[name])
    for transform in (backward, jvp):
        assert_first(over_vmap(transform)(loss)(number(0.0)), by_differences(loss)[0])


def test_a_product_with_zeros():
    loss = loss_along_the_line(lambda t: torch_scatter.scatter_mul(*_with_zeros(t), 0))
    first, second = by_differences(loss)
    for way in FIRST.values():
        assert_first(way(loss)(number(0.0)), first)
    assert_second(func.hessian(loss)(number(0.0)), second)


def test_an_outer_transform_reaches_what_the_inner_one_holds_still():
    def slope(step):
        queries = INPUTS["queries"] + step * DIRECTIONS["queries"]
        inner = func.grad(lambda x: vxt.interpolate(INPUTS["points"], x, queries).sin().sum())
        return inner(INPUTS["values"]).square().sum()

    for transform in (jvp, func.grad):
        assert_first(transform(slope)(number(0.0)), by_differences(slope)[0])


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("mode", ["backward", "dual", "jvp", "grad"])
def test_compiled(mode, backend):
    names = ["knn", "interpolate", "gather", "index_add", "index max", "scatter_mul by index"]
    names += ["sparse_conv"]
    loss = loss_along_the_line(*(CASES[name] for name in names))
    compile_ = functools.partial(torch.compile, backend=backend, fullgraph=True)
    torch.compiler.reset()
    derivative = backward(compile_(loss)) if mode == "backward" else compile_(FIRST[mode](loss))
    assert_first(derivative(number(0.0)), by_differences(loss)[0])


def test_a_program_exported_without_gradients_has_them_in_its_coordinates():
    class Loss(torch.nn.Module):
        forward = staticmethod(
            loss_along_the_line(CASES["knn"], CASES["interpolate"], CASES["three_nn"])
        )

    exported = torch.export.export(Loss(), (number(0.0),)).module()
    for transform in (backward, jvp):
        assert_first(transform(exported)(number(0.0)), by_differences(Loss())[0])


@pytest.mark.parametrize("mode", ["backward", "dual", "jvp", "grad"])
def test_a_number_that_can_have_no_derivative_is_refused(mode):
    t = INPUTS
    for name, function in [
        ("power", lambda x: vxt.interpolate(t["points"], t["values"], t["queries"], power=x)),
        ("fill", lambda x: vxt.index_reduce(t["values"], t["index"], 9, fill=x)),
        ("fill", lambda x: vxt.segment_reduce(t["values"], t["splits"], fill=x)),
    ]:
        with pytest.raises(ValueError, match=f"{name} can have no derivative"):
            FIRST[mode](function)(number(1.0))


def test_a_number_that_only_an_outer_transform_moves_is_refused_too():
    def slope(power):
        def loss(values):
            return vxt.interpolate(INPUTS["points"], values, INPUTS["queries"], power=power).sum()

        return func.grad(loss)(INPUTS["values"]).square().sum()

    with pytest.raises(ValueError, match="power can have no derivative"):
        jvp(slope)(number(1.0))
