"""`sparse_conv` against the plain sum. tests/compat/test_spconv.py compares it with `conv3d`."""

import itertools

import numpy as np
import pytest

import voxlens as vx
from torch_cases import PLACE, torch, vxt
from voxlens.torch import _convolution, _products

# Of the error's norm to the result's: about two roundings in the dtype.
ERRORS = {torch.float64: 1e-14, torch.float32: 3e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}


def plain(features, weight, neighbors, bias):
    padded = torch.nn.functional.pad(features, (0, 0, 0, 1))
    return sum(
        (padded[rows] @ matrix for rows, matrix in zip(neighbors.T, weight, strict=True)), bias
    )


def make_case(inputs, outputs, offsets, given, made, dtype=torch.float32, shared=False):
    rng = np.random.default_rng(0)
    if shared:
        neighbors = rng.integers(-inputs, inputs, (outputs, offsets))
    else:
        span = np.tile(np.arange(-outputs, inputs)[:, None], offsets)
        neighbors = rng.permuted(span, axis=0)[:outputs]
    shapes = (inputs, given), (offsets, given, made), (made,)
    features, weight, bias = (
        torch.tensor(rng.normal(size=shape), dtype=dtype, device=PLACE, requires_grad=True)
        for shape in shapes
    )
    return features, weight, torch.tensor(neighbors.clip(-1), device=PLACE), bias


def with_gradients(conv, features, weight, neighbors, bias, **options):
    out = conv(features, weight, neighbors, bias, **options)
    # Small whole numbers, which every dtype holds exactly.
    grad = (torch.arange(out.numel(), device=PLACE).view(out.shape) * 7 % 11 - 5).to(out.dtype)
    return out, *torch.autograd.grad(out, (features, weight, bias), grad)


def assert_as_plain(case, **options):
    wide = [x.detach().double().requires_grad_() if x.is_floating_point() else x for x in case]
    found = with_gradients(vxt.sparse_conv, *case, **options)
    for own, expected in zip(found, with_gradients(plain, *wide), strict=True):
        assert (own.dtype, own.shape) == (case[0].dtype, expected.shape)
        assert (own - expected).norm() <= ERRORS[own.dtype] * expected.norm()


@pytest.mark.parametrize("shared", [False, True], ids=["reversible", "shared inputs"])
def test_every_device_reads_the_map(device, shared):
    assert_as_plain(make_case(300, 200, 9, 5, 3, shared=shared), device=device)


@pytest.mark.parametrize("dtype", ERRORS, ids=str)
@pytest.mark.parametrize(
    "sizes",
    [(40, 50, 1, 1, 1), (900, 700, 125, 6, 32), (2500, 2600, 27, 96, 20), (300, 290, 8, 136, 200)],
    ids=str,
)
def test_sizes_and_dtypes(sizes, dtype):
    assert_as_plain(make_case(*sizes, dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_shared_inputs_are_summed_before_they_are_rounded(dtype):
    assert_as_plain(make_case(4, 3000, 27, 16, 16, dtype, shared=True))


def test_a_real_scan_repeats_bit_for_bit(scan_points):
    grid = vx.voxelize(scan_points("lone_star.laz"), 0.2)
    neighbors = grid.neighbors(offsets=list(itertools.product((-1, 0, 1), repeat=3)))
    features, weight, _, bias = make_case(len(grid), 1, 27, 16, 32)
    case = features, weight, torch.as_tensor(neighbors, device=PLACE), bias
    assert_as_plain(case)
    first, second = (with_gradients(vxt.sparse_conv, *case) for _ in range(2))
    assert all(map(torch.equal, first, second))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("offsets", [2, 8, 27, 31])
def test_sorting_the_rows_on_a_gpu_changes_no_bit(monkeypatch, offsets, dtype):
    if PLACE == "cpu":
        pytest.skip("the Triton kernels need a GPU")
    case = make_case(1000, 3000, offsets, 96, 136, dtype)
    expected = with_gradients(vxt.sparse_conv, *case)
    monkeypatch.setattr("voxlens.torch._triton_products._LONG_JOB", 0)
    assert all(map(torch.equal, with_gradients(vxt.sparse_conv, *case), expected))


@pytest.mark.parametrize("dtype", ERRORS, ids=str)
def test_pytorchs_products_serve_any_layer(monkeypatch, dtype):
    """As they must on a GPU for which there are no Triton kernels."""
    monkeypatch.setattr(_convolution, "_products_for", lambda *_: _products)
    assert_as_plain(make_case(1500, 1300, 27, 6, 20, dtype))


def test_a_layer_takes_inputs_of_any_count_and_alignment_in_turn():
    """On a GPU they share compiled kernels, which must assume nothing of the first."""
    for inputs, outputs in [(1, 1), (32, 16), (301, 203)]:
        features, *rest = make_case(inputs, outputs, 9, 16, 8, torch.float16)
        assert_as_plain((features, *rest))
        shifted = torch.nn.functional.pad(features.flatten(), (1, 0))[1:].view_as(features)
        assert_as_plain((shifted, *rest))


def test_any_layout_gives_the_same_bits():
    features, weight, neighbors, bias = case = make_case(300, 200, 9, 16, 8)
    strided = (
        features.T.contiguous().T,
        weight.permute(2, 0, 1).contiguous().permute(1, 2, 0),
        neighbors.int().repeat_interleave(2, dim=1)[:, ::2],
        bias.repeat_interleave(2)[::2],
    )
    expected = with_gradients(vxt.sparse_conv, *case)
    assert all(map(torch.equal, with_gradients(vxt.sparse_conv, *strided), expected))
    full = neighbors.clamp(0, 255)
    unsigned = vxt.sparse_conv(features, weight, full.to(torch.uint8))
    assert torch.equal(unsigned, vxt.sparse_conv(features, weight, full))
    for kind in (np.int16, np.int64):
        from_numpy = features, weight, neighbors.cpu().numpy().astype(kind), bias
        assert all(map(torch.equal, with_gradients(vxt.sparse_conv, *from_numpy), expected))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_chooses_the_dtype_and_gradients_keep_their_own(dtype):
    features, weight, neighbors, bias = make_case(300, 200, 9, 16, 8, shared=True)
    with torch.autocast(features.device.type, dtype):
        found = with_gradients(vxt.sparse_conv, features, weight, neighbors, bias)
        assert vxt.sparse_conv(features.double(), weight.double(), neighbors).dtype == torch.float64
    narrow = features.to(dtype), weight.to(dtype), neighbors, bias.to(dtype)
    assert [x.dtype for x in found] == [dtype, *[torch.float32] * 3]
    assert all(map(torch.equal, found, with_gradients(vxt.sparse_conv, *narrow)))


@pytest.mark.parametrize("empty", range(5))
def test_any_axis_may_be_empty(empty):
    case = make_case(*(0 if axis == empty else 3 for axis in range(5)))
    features, weight, neighbors, bias = case
    found = with_gradients(vxt.sparse_conv, *case)
    assert torch.equal(found[0], bias.expand(len(neighbors), -1))
    assert torch.equal(found[1], torch.zeros_like(features))
    assert torch.equal(found[2], torch.zeros_like(weight))


def test_a_nan_reaches_only_the_outputs_that_read_it():
    features, weight, neighbors, _ = make_case(300, 200, 9, 16, 8)
    features.detach()[[0, -1]] = torch.nan
    reached = vxt.sparse_conv(features, weight, neighbors).isnan().any(1)
    assert torch.equal(reached, ((neighbors == 0) | (neighbors == 299)).any(1))
    assert reached.any()


def test_too_many_offsets_are_refused():
    with pytest.raises(ValueError, match="at most 65536"):
        vxt.sparse_conv(*make_case(1, 1, 2**16 + 1, 1, 1))


def test_shapes_are_known_without_data():
    case = [x.to("meta") for x in make_case(30, 20, 9, 5, 3)]
    assert vxt.sparse_conv(*case).shape == (20, 3)


@pytest.mark.parametrize(
    ("position", "change", "error", "message"),
    [
        (0, lambda x: x[0], ValueError, r"features has shape \(5,\)"),
        (0, lambda x: x.long(), TypeError, "features has dtype torch.int64"),
        (0, lambda x: x[:10], IndexError, "but features has 10 rows"),
        (1, lambda x: x[1:], ValueError, r"expected \(9, 5, out\)"),
        (1, lambda x: x.mT, ValueError, r"expected \(9, 5, out\)"),
        (1, lambda x: x.double(), TypeError, "weight has dtype torch.float64"),
        (2, lambda x: x - 1, IndexError, "is -2"),
        (2, lambda x: x + 2**32, IndexError, "but features has 30 rows"),
        (2, lambda x: x.float(), TypeError, "neighbors has dtype float32"),
        (2, lambda x: x[0], ValueError, r"expected \(m, K\)"),
        (3, lambda x: x[:1], ValueError, r"bias has shape \(1,\); expected \(3,\)"),
    ],
)
def test_bad_arguments(position, change, error, message):
    case = list(make_case(30, 20, 9, 5, 3))
    case[position] = change(case[position])
    with pytest.raises(error, match=message):
        vxt.sparse_conv(*case)
