import numpy as np
import pytest

import voxlens as vx

torch = pytest.importorskip("torch")
vxt = vx.torch

REDUCTIONS = ("sum", "mean", "min", "max", "first", "mode")


@pytest.fixture
def leaf(rng):
    return lambda *shape, dtype=torch.float64: torch.tensor(
        rng.normal(size=shape), dtype=dtype, requires_grad=True
    )


def check_gradients(function, *inputs):
    """Of first and second order. Both checks also demand equal bits from repeated passes."""
    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(
        function, inputs, fast_mode=True, gen_non_contig_grad_outputs=True
    )


def test_three_interpolate_with_repeated_indices(device, rng, leaf):
    indices = torch.tensor(rng.integers(3, size=(2, 5, 3)), dtype=torch.int32)
    check_gradients(
        lambda features, weights: vxt.three_interpolate(features, indices, weights, device=device),
        leaf(2, 2, 4),
        leaf(2, 5, 3),
    )
    check_gradients(
        lambda grad, weights: vxt.three_interpolate_grad(grad, indices, weights, 4, device=device),
        leaf(2, 2, 5),
        leaf(2, 5, 3),
    )


def test_weights_alone_over_integer_features(device, rng, leaf):
    features, indices = rng.integers(9, size=(1, 2, 4)), rng.integers(4, size=(1, 5, 3))
    check_gradients(
        lambda weights: vxt.three_interpolate(features, indices, weights, device=device),
        leaf(1, 5, 3),
    )


@pytest.mark.parametrize(("k", "power"), [(1, 1), (3, 1), (9, 2)])
@pytest.mark.parametrize(
    ("element", "dtype"), [((), torch.float64), ((2, 2), torch.float64), ((), torch.complex128)]
)
def test_interpolate(device, rng, leaf, k, power, element, dtype):
    points, values = rng.random((6, 3), np.float32), leaf(6, *element, dtype=dtype)
    queries = np.concatenate([points[:1], rng.random((4, 3), np.float32)])
    points[4] = np.nan

    def blend(values):
        return vxt.interpolate(points, values, queries, k, power, device=device)

    check_gradients(blend, values)
    expected = vx.interpolate(points, values.detach(), queries, k, power, device=device)
    np.testing.assert_allclose(blend(values).detach(), expected, rtol=1e-6)


def test_a_query_gives_no_gradient_to_a_point_without_weight(device, leaf):
    values = leaf(3)
    out = vxt.interpolate(np.eye(3), values, [[np.nan, 0, 0], [1, 0, 0]], device=device)
    assert out[0].isnan()
    out.backward(torch.tensor([np.nan, np.inf]))
    assert values.grad.tolist() == [np.inf, 0, 0]


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("deterministic", [True, False])
def test_index_add(device, leaf, axis, deterministic):
    shape = [3, 3, 3]
    shape[axis] = 4
    index, dst, src = torch.tensor([2, 0, 2, 2]), leaf(3, 3, 3), leaf(*shape)

    def add(dst, src):
        return vxt.index_add(dst, index, src, axis=axis, deterministic=deterministic, device=device)

    before = dst.clone()
    torch.testing.assert_close(add(dst, src), dst.index_add(axis, index, src))
    assert torch.equal(dst, before)
    check_gradients(add, dst, src)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize(("shape", "axis"), [((6,), 0), ((6, 2), 0), ((2, 6, 2), -2)])
def test_index_reduce(device, leaf, reduce, shape, axis):
    index = torch.tensor([3, 0, 3, 1, 3, 0], dtype=torch.uint8)
    options = {"reduce": reduce, "axis": axis, "fill": 7, "device": device}
    check_gradients(lambda src: vxt.index_reduce(src, index, 5, **options), leaf(*shape))


@pytest.mark.parametrize(("ours", "theirs"), [("min", "amin"), ("max", "amax")])
def test_ties_share_the_gradient_as_in_pytorch(device, rng, ours, theirs):
    src = torch.tensor(rng.integers(1, 4, 60), dtype=torch.float32, requires_grad=True)
    index, grad = torch.tensor(rng.integers(8, size=60)), torch.arange(8.0)
    found = vxt.index_reduce(src, index, 8, reduce=ours, device=device)
    expected = torch.zeros(8).scatter_reduce(0, index, src, theirs, include_self=False)
    torch.testing.assert_close(*(torch.autograd.grad(out, src, grad) for out in (found, expected)))


def test_a_nan_that_wins_takes_the_gradient(device):
    src = torch.tensor([1, np.nan, 2, 3], requires_grad=True)
    vxt.index_reduce(src, [0, 0, 1, 1], reduce="max", device=device).sum().backward()
    assert src.grad.tolist() == [0, 1, 0, 1]


@pytest.fixture(params=["three_interpolate", "interpolate", "index_add", "index_reduce"])
def operator(request, device, rng):
    """From (40, 8) values to something, with many repeated indices."""
    index, points = rng.integers(5, size=40), rng.random((900, 3))
    indices, weights = rng.integers(8, size=(1, 900, 3)), rng.random((1, 900, 3))
    return {
        "three_interpolate": lambda x: vxt.three_interpolate(
            x[None], indices, weights, device=device
        ),
        "interpolate": lambda x: vxt.interpolate(points[:40], x, points, device=device),
        "index_add": lambda x: vxt.index_add(x.new_ones(5, 8), index, x, device=device),
        "index_reduce": lambda x: vxt.index_reduce(x, index, reduce="mean", device=device),
    }[request.param]


def test_gradients_of_any_layout_give_the_same_bits(operator, leaf):
    values = leaf(8, 40, dtype=torch.float32).T
    out = operator(values)
    dense = leaf(*out.shape, dtype=torch.float32).detach()
    for grad in (dense.mT.contiguous().mT, dense[..., :1].expand_as(out)):
        (found,) = torch.autograd.grad(out, values, grad, retain_graph=True)
        (expected,) = torch.autograd.grad(out, values, grad.contiguous(), retain_graph=True)
        assert torch.equal(found, expected)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_autograd(operator, leaf, mode):
    values = leaf(40, 8)
    with mode():
        out = operator(values)
    assert not out.requires_grad
    torch.testing.assert_close(out, operator(values))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_float32(operator, leaf, dtype):
    half = leaf(40, 8, dtype=dtype)
    single = half.detach().float().requires_grad_()
    with torch.autocast("cpu", dtype):
        out = operator(half)
    assert torch.equal(out, operator(single).to(dtype))
    out.sum().backward()
    operator(single).sum().backward()
    torch.testing.assert_close(half.grad, single.grad.to(dtype))


def test_a_result_may_be_changed_in_place(operator, leaf):
    values = leaf(40, 8)
    outs = operator(values).relu_(), operator(values).relu()
    torch.testing.assert_close(*(torch.autograd.grad(out.sum(), values) for out in outs))


def test_an_index_that_changes_before_the_backward_pass_cannot_mislead_it(device, leaf):
    src, index = leaf(2), np.array([0, 1])
    from_array = vxt.index_reduce(src, index, device=device)
    from_tensor = vxt.index_reduce(src, tensor := torch.tensor(index), device=device)
    index[:], tensor[:] = 0, 0
    assert torch.autograd.grad(from_array[1], src)[0].tolist() == [0, 1]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        from_tensor.sum().backward()


def test_empty(device, leaf):
    none, some = leaf(0, 3), leaf(4, 3)
    no_indices = torch.zeros(1, 0, 3, dtype=torch.int32)
    for out in [
        vxt.interpolate(some, some, none, device=device),
        vxt.interpolate(none, none, some, device=device),
        vxt.index_add(some, [], none, device=device) - some,
        vxt.three_interpolate(some[None], no_indices, none[None], device=device),
        *(vxt.index_reduce(none, [], 2, reduce=reduce, device=device) for reduce in REDUCTIONS),
    ]:
        out.sum().backward()
    assert none.grad.shape == (0, 3)
    assert not some.grad.any()


def test_errors_name_the_argument(device, leaf):
    with pytest.raises(IndexError, match=r"index\[1\] is 3"):
        vxt.index_add(leaf(3), [0, 3], leaf(2), device=device)
    with pytest.raises(IndexError, match=r"indices\[0, 0, 2\] is 4"):
        vxt.three_interpolate(leaf(1, 2, 4), [[[0, 1, 4]]], leaf(1, 1, 3), device=device)
    with pytest.raises(ValueError, match="values has shape"):
        vxt.interpolate(leaf(4, 3), leaf(5), leaf(2, 3), device=device)
    with pytest.raises(TypeError, match="src"):
        vxt.index_reduce(["a"], [0], device=device)


@pytest.mark.filterwarnings("error:Dynamo")
def test_inside_a_compiled_function(operator, leaf):
    def gradient(values):
        return torch.autograd.grad(operator(2 * values).sin().sum(), values)

    values = leaf(40, 8)
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(gradient, backend="eager")(values), gradient(values))
