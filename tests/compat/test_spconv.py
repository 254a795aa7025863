"""The layers against PyTorch's dense ones."""

import copy
import itertools
import pickle

import pytest
from hypothesis import given

from strategies import by_axis
from torch_cases import PLACE, torch
from voxlens.compat import spconv
from voxlens.voxels import Sites

nn, F = torch.nn, torch.nn.functional


def make_input(dims=3, channels=3, share=0.15, dtype=torch.float64):
    torch.manual_seed(0)
    shape = [11, 10, 12][:dims]
    indices = (torch.rand(2, *shape) < share).nonzero().int()
    indices = indices[torch.randperm(len(indices))].to(PLACE)
    features = torch.randn(len(indices), channels, dtype=dtype).to(PLACE).requires_grad_()
    return spconv.SparseConvTensor(features, indices, shape, 2)


def make_layer(kind, dims, *arguments, **options):
    return getattr(spconv, f"{kind}{dims}d")(*arguments, **options).to(PLACE, torch.float64)


def at(dense, indices):
    return dense.movedim(1, -1)[tuple(indices.long().T)]


def plain_dense(x):
    out = x.features.new_zeros(x.batch_size, *x.spatial_shape, x.features.shape[1])
    return out.index_put(tuple(x.indices.long().T), x.features).movedim(-1, 1)


def dense_weight(layer, stride):
    if max(*layer.kernel_size, *stride) == 1:  # spconv reads it as (in, out)
        return layer.weight.view(layer.in_channels, -1).T[(...,) + (None,) * layer.ndim]
    return layer.weight.movedim(-1, 1)


def assert_same_with_gradients(found, expected, *leaves):
    grad = torch.randn_like(expected)
    both = [(out, *torch.autograd.grad(out, leaves, grad, True)) for out in (found, expected)]
    torch.testing.assert_close(*both)


def assert_sites_are_the_covered_ones(out, x, size, *window):
    occupied = plain_dense(x.replace_feature(torch.ones_like(x.features[:, :1])))
    conv = getattr(F, f"conv{len(size)}d")
    covered = conv(occupied, occupied.new_ones(1, 1, *size), None, *window)[:, 0] > 0.5
    assert out.spatial_shape == list(covered.shape[1:])
    assert sorted(out.indices.tolist()) == covered.nonzero().tolist()
    assert out.indices.dtype == torch.int32


WINDOWS = by_axis([1, 2, 3, 4], [1, 2, 3], [0, 1, 3], [1, 2, 3])


@given(by_axis([1, 3, 5], [1, 2, 5], [0, 1], [1, 2]))
def test_submanifold(axes):
    size, dilation, ignored_padding, ignored_stride = axes
    x = make_input(dims := len(size))
    layer = make_layer("SubMConv", dims, 3, 4, size, ignored_stride, ignored_padding, dilation)
    conv, weight = getattr(F, f"conv{dims}d"), dense_weight(layer, [1])
    out, expected = layer(x), conv(plain_dense(x), weight, layer.bias, 1, "same", dilation)
    assert out.indices is x.indices
    assert out.spatial_shape == x.spatial_shape
    leaves = x.features, *layer.parameters()
    assert_same_with_gradients(out.features, at(expected, x.indices), *leaves)


@given(WINDOWS)
def test_strided(axes):
    size, *window = axes
    x, layer = make_input(len(size)), make_layer("SparseConv", len(size), 3, 4, *axes)
    conv, weight = getattr(F, f"conv{len(size)}d"), dense_weight(layer, window[0])
    out, expected = layer(x), conv(plain_dense(x), weight, layer.bias, *window)
    assert_sites_are_the_covered_ones(out, x, *axes)
    leaves = x.features, *layer.parameters()
    assert_same_with_gradients(out.features, at(expected, out.indices), *leaves)


@given(WINDOWS)
def test_inverse(axes):
    size, stride, padding, dilation = axes
    x = make_input(dims := len(size))
    coarse = make_layer("SparseConv", dims, 3, 4, *axes, indice_key="down")(x)
    layer = make_layer("SparseInverseConv", dims, 4, 2, size, "down")
    out = layer(coarse)
    assert out.indices is x.indices
    assert out.spatial_shape == x.spatial_shape
    conv, weight = getattr(F, f"conv_transpose{dims}d"), dense_weight(layer, stride).transpose(0, 1)
    # Nothing is cropped, and the places past the last window are added.
    whole = F.pad(conv(plain_dense(coarse), weight, None, stride, 0, 0, 1, dilation), [0, 3] * dims)
    expected = at(whole, x.indices + x.indices.new_tensor([0, *padding])) + layer.bias
    assert_same_with_gradients(out.features, expected, coarse.features, *layer.parameters())


@given(WINDOWS)
def test_max_pooling(axes):
    size, stride, padding, dilation = axes
    x = make_input(dims := len(size), share=0.5)
    x = x.replace_feature((x.features * 2).round() + 0.5)  # with ties
    out = make_layer("SparseMaxPool", dims, *axes)(x)
    assert_sites_are_the_covered_ones(out, x, *axes)
    padded = F.pad(plain_dense(x), [side for side in padding[::-1] for _ in range(2)])
    expected = getattr(F, f"max_pool{dims}d")(padded, size, stride, 0, dilation).relu()
    assert_same_with_gradients(out.features, at(expected, out.indices), x.features)


def test_the_answers_that_spconv_gave():
    """From spconv 2.3.8 on one CPU thread, with each parameter counting up from 1."""
    indices = torch.tensor([[0, 0, 0], [0, 0, 1], [0, 1, 1], [0, 3, 2]], device=PLACE).int()
    features = torch.tensor([[1.0, -2], [0, -1], [2, -3], [-1, 4]], device=PLACE)
    x = spconv.SparseConvTensor(features, indices, [4, 4], 1)
    down, up = (
        spconv.SparseConv2d(2, 2, 2, 2, indice_key="a"),
        spconv.SparseInverseConv2d(2, 1, 2, "a"),
    )
    for network, expected in [
        (spconv.SubMConv2d(2, 2, 1), [[-4, -4], [-2, -2], [-6, -6], [12, 16]]),
        (spconv.SubMConv2d(2, 1, 3), [[-42], [-36], [-18], [32]]),
        (spconv.SparseConv2d(2, 2, 1, 2), [[-2, -3]]),
        (spconv.SparseMaxPool2d(2), [[2, 0], [0, 4]]),
        (spconv.SparseSequential(down, up), [[-93], [-203], [-423], [371]]),
    ]:
        for parameter in network.to(PLACE).parameters():
            parameter.data.view(-1).copy_(torch.arange(parameter.numel()) + 1)
        assert network(x).features.tolist() == expected


def small_unet():
    torch.manual_seed(1)
    return spconv.SparseSequential(
        spconv.SubMConv3d(3, 8, 3, indice_key="fine"),
        nn.BatchNorm1d(8),
        spconv.SparseConv3d(8, 16, 3, 2, 1, bias=False, indice_key="down"),
        nn.Tanh(),
        spconv.SparseMaxPool3d(2, indice_key="pool"),
        spconv.SubMConv3d(16, 16, 3, indice_key="coarse"),
        spconv.SparseInverseConv3d(16, 16, 2, "pool"),
        spconv.SparseInverseConv3d(16, 8, 3, "down"),
        nn.Linear(8, 4),
        spconv.SubMConv3d(4, 4, 3, indice_key="fine"),
        head=spconv.SubMConv3d(4, 2, 1),
    ).to(PLACE)


def result_and_gradients(network, x):
    out = network(x).features
    return out, *torch.autograd.grad(
        out.float().square().sum(), [x.features, *network.parameters()]
    )


def test_parameters_have_spconvs_names_and_layout():
    shapes = {name: tuple(x.shape) for name, x in small_unet().state_dict().items()}
    assert shapes["0.weight"] == (8, 3, 3, 3, 3)
    assert shapes["6.weight"] == (16, 2, 2, 2, 16)
    assert shapes["head.weight"] == (2, 1, 1, 1, 4)
    assert shapes["head.bias"] == (2,)
    assert "2.bias" not in shapes


def test_a_network_repeats_and_so_do_its_copies():
    network, x = small_unet(), make_input(dtype=torch.float32)
    expected = result_and_gradients(network, x)
    for other in (network, copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
        assert all(map(torch.equal, result_and_gradients(other, x), expected))
    assert x.indice_dict == {}
    with torch.inference_mode():
        frozen = spconv.SparseConvTensor(x.features, x.indices.long(), x.spatial_shape, 2)
        assert torch.equal(network(frozen).features, expected[0])


def test_each_key_makes_one_map_which_serves_the_backward_pass(monkeypatch):
    made = []
    for name in ("submanifold_map", "strided_map"):
        original = getattr(Sites, name)
        monkeypatch.setattr(Sites, name, lambda *given, f=original: made.append(f) or f(*given))
    monkeypatch.delattr("voxlens.torch._convolution.reverse_of")
    result_and_gradients(small_unet(), make_input(dtype=torch.float32))
    assert len(made) == 4


def test_layers_of_any_width_share_a_map(monkeypatch):
    """On a GPU they also share what is derived from it, which depends on their widths."""
    if PLACE != "cpu":
        monkeypatch.setattr("voxlens.torch._triton_products._LONG_JOB", 0)
        monkeypatch.setattr("voxlens.torch._triton_products._PROGRAMS", 60)
    x, found = make_input(share=0.9, dtype=torch.float32), []
    for key in ("shared", None):
        torch.manual_seed(0)
        widths = itertools.pairwise([3, 96, 96, 128, 8, 8])
        layers = (spconv.SubMConv3d(*pair, 3, indice_key=key) for pair in widths)
        found.append(result_and_gradients(spconv.SparseSequential(*layers).to(PLACE), x))
    assert all(map(torch.equal, *found))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("repeats", [0, 20])
def test_half_precision(dtype, repeats):
    network, x = small_unet(), make_input(dtype=torch.float32)
    x = x.select_by_index(torch.arange(-repeats, len(x.indices), device=PLACE))
    expected = result_and_gradients(network, x)[0]
    with torch.autocast(expected.device.type, dtype):
        mixed, *gradients = result_and_gradients(network, x)
    assert all(grad.dtype == torch.float32 and grad.isfinite().all() for grad in gradients)
    for found in (mixed, network.to(dtype)(x.replace_feature(x.features.to(dtype))).features):
        assert found.dtype == dtype
        assert (found - expected).norm() < 4 * torch.finfo(dtype).eps * expected.norm()


def test_a_network_under_the_compiler_and_under_transforms():
    network, x = small_unet().eval(), make_input(dtype=torch.float32)
    expected = result_and_gradients(network, x)
    torch.compiler.reset()
    compiled = torch.compile(network, backend="aot_eager")
    torch.testing.assert_close(result_and_gradients(compiled, x), expected)

    def loss(features):
        inside = spconv.SparseConvTensor(features, x.indices + 0, x.spatial_shape, 2)
        return network(inside).dense().square().sum()

    torch.testing.assert_close(torch.func.grad(loss)(x.features), expected[1])


def test_no_sites_give_empty_results_and_zero_gradients():
    network = small_unet()
    out, _, *gradients = result_and_gradients(network, make_input(share=0, dtype=torch.float32))
    assert out.shape == (0, 2)
    assert not any(grad.any() for grad in gradients)
    assert network[1].running_mean.isfinite().all()
    assert torch.equal(spconv.ToDense()(make_input(share=0)).cpu(), torch.zeros(2, 3, 11, 10, 12))


def test_sites_that_no_window_holds_get_the_bias_back():
    x = make_input(2).select_by_index([0])
    x.indices = x.indices.new_tensor([[0, 10, 0]])
    coarse = make_layer("SparseConv", 2, 3, 4, 2, 2, indice_key="a")(x)
    up = make_layer("SparseInverseConv", 2, 4, 2, 2, "a")
    assert coarse.features.shape == (0, 4)
    assert torch.equal(up(coarse).features, up.bias[None])


def test_the_first_row_of_a_site_stands_for_it():
    x = make_input()
    count, again = len(x.indices), torch.tensor([5, 0, 5, 99], device=PLACE)
    extra = torch.randn(4, 3, dtype=torch.float64).to(PLACE).requires_grad_()
    features, indices = torch.cat([x.features, extra]), torch.cat([x.indices, x.indices[again]])
    repeated = spconv.SparseConvTensor(features, indices, x.spatial_shape, 2)
    assert torch.equal(repeated.dense(), plain_dense(x))

    subm = make_layer("SubMConv", 3, 3, 4, 3)
    plain = subm(x).features
    own_centers = plain[again] + (extra - x.features[again]) @ subm.weight[:, 1, 1, 1].T
    leaves = x.features, extra, *subm.parameters()
    assert_same_with_gradients(subm(repeated).features, torch.cat([plain, own_centers]), *leaves)

    up = make_layer("SparseInverseConv", 3, 3, 2, 3, "a")
    for down in (
        make_layer("SparseConv", 3, 3, 3, 3, 2, 1, indice_key="a"),
        make_layer("SparseMaxPool", 3, 3, 2, 1, indice_key="a"),
    ):
        assert torch.equal(down(repeated).features, down(x).features)
        found, plain = (up(down(given)).features for given in (repeated, x))
        assert len(found) == count + 4
        leaves = x.features, *down.parameters(), *up.parameters()
        assert_same_with_gradients(found, torch.cat([plain, plain[again]]), *leaves)


def test_dense_and_back():
    x = make_input()
    assert_same_with_gradients(x.dense(), plain_dense(x), x.features)
    back = spconv.SparseConvTensor.from_dense(x.dense(channels_first=False))
    assert sorted(x.indices.tolist()) == back.indices.tolist()
    assert torch.equal(back.dense(), x.dense())
    assert (back.spatial_size, back.batch_size) == (1320, 2)


def test_adding_needs_the_same_sites():
    x = make_input()
    assert torch.equal((x + make_input() + x.minus().features).features, x.features)
    layer = make_layer("SubMConv", 3, 3, 3, 3)
    assert torch.equal(layer(x, x).features, layer(x).features + x.features)
    with pytest.raises(ValueError, match="other sites"):
        x + x.select_by_index(torch.arange(len(x.indices), device=PLACE).flip(0))


def test_which_modules_take_the_whole_tensor():
    network = small_unet()
    assert [spconv.modules.is_spconv_module(network[i]) for i in (0, 1, -1)] == [True, False, True]
    assert isinstance(network[0], spconv.conv.SparseConvolution)
    x = make_input()
    assert spconv.Identity()(x) is x
    assert spconv.SparseSequential(spconv.ToDense(), nn.Flatten())(x).shape == (2, 3960)


@pytest.mark.parametrize(
    "layer",
    [
        spconv.SubMConv3d(3, 2, 3),
        spconv.SubMConv3d(3, 2, 1),
        spconv.SparseConv3d(3, 2, 2, 2),
        spconv.SparseMaxPool3d(2),
        spconv.ToDense(),
    ],
    ids=repr,
)
def test_bad_tensors(layer):
    x = make_input(dtype=torch.float32)
    for changes, message in [
        ({"spatial_shape": [11, 9, 12]}, r"outside spatial_shape \[11, 9, 12\]"),
        ({"indices": x.indices - x.indices.new_tensor([0, 1, 0, 0])}, "outside spatial_shape"),
        ({"batch_size": 1}, "outside batch_size 1"),
        ({"spatial_shape": [11, 10]}, r"spatial_shape (is )?\[11, 10\]"),
        ({"features": x.features[1:]}, "a row for each of the indices"),
    ]:
        bad = x.shadow_copy()
        for name, value in changes.items():
            setattr(bad, name, value)
        with pytest.raises(ValueError, match=message):
            layer.to(PLACE)(bad)


def test_a_key_never_serves_another_kernel_or_other_sites():
    subm = make_layer("SubMConv", 3, 3, 3, 3, indice_key="a")
    x = subm(make_input())
    coarse = make_layer("SparseConv", 3, 3, 3, 2, 2, indice_key="b")(x)
    shuffled = x.shadow_copy()
    shuffled.indices = x.indices.flip(0)
    for layer, given_input, message in [
        (make_layer("SubMConv", 3, 3, 3, 5, indice_key="a"), x, r"size \[3, 3, 3\].*\[5, 5, 5\]"),
        (make_layer("SparseConv", 3, 3, 3, 3, 1, 1, indice_key="a"), x, "for a submanifold"),
        (subm, coarse, "for other sites"),
        (subm, shuffled, "for other sites"),
        (make_layer("SparseInverseConv", 3, 3, 3, 3, "a"), x, "through none"),
        (make_layer("SparseInverseConv", 3, 3, 3, 2, "c"), coarse, "through none"),
        (make_layer("SparseInverseConv", 3, 3, 3, 3, "b"), coarse, r"kernel_size \[2, 2, 2\]"),
        (make_layer("SparseInverseConv", 3, 3, 3, 2, "b"), coarse.select_by_index([0]), "none"),
    ]:
        with pytest.raises(ValueError, match=message):
            layer(given_input)
    x.indices[:, 0] = 1 - x.indices[:, 0]
    with pytest.raises(ValueError, match="for other sites"):
        subm(x)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: spconv.SparseConvTranspose3d, AttributeError, "has no SparseConvTranspose3d"),
        (lambda: spconv.modules.SparseReLU, AttributeError, "has no modules.SparseReLU"),
        (lambda: spconv.SubMConv3d(4, 4, 3, groups=2), NotImplementedError, "groups"),
        (lambda: spconv.SparseMaxPool3d(2, record_voxel_count=True), NotImplementedError, "record"),
        (lambda: spconv.conv.SparseConvolution(3, 4, 4), NotImplementedError, "subclasses"),
        (lambda: spconv.SubMConv3d(4, 4, 2), ValueError, "it is odd"),
        (lambda: spconv.SparseConv3d(4, 4, (3, 3)), ValueError, "one integer, or 3"),
        (lambda: spconv.SparseConv3d(4, 4, 3, 0), ValueError, "stride is 0"),
        (lambda: spconv.SparseMaxPool3d(11)(make_input()), ValueError, "the 11 that the kernel"),
        (lambda: spconv.SparseMaxPool3d(2000, 1, 999)(make_input()), ValueError, "at most 65536"),
        (lambda: spconv.SubMConv3d(4, 4, 3)(make_input()), ValueError, "has 3 channels"),
        (lambda: spconv.SubMConv3d(4, 4, 3)(torch.ones(2, 4)), TypeError, "a SparseConvTensor"),
    ],
)
def test_what_is_lacking_or_wrong_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
