from functools import partial

import numpy as np
import pytest

import voxlens as vx
from torch_cases import FIXED, make_inputs, torch, with_gradients

NAMES = ["three_interpolate", "interpolate", "index_add", "sum", "mean", "max", "first", "mode"]
NAMES += ["sparse_conv"]


def make_case(name, n, place, dtype=torch.float64):
    """A function of `n` rows or queries, and the tensors that it is differentiable in."""
    rng = np.random.default_rng(0)

    def leaf(*shape):
        return torch.tensor(rng.normal(size=shape), dtype=dtype, device=place, requires_grad=True)

    indices = torch.tensor(rng.integers(4, size=(1, n, 3)), device=place)
    index, points = indices[0, :, 0], leaf(n + 4, 3).detach()
    on = {"device": "host"} if place == "cpu" else {}
    if name == "three_interpolate":
        inputs = leaf(1, 2, 4), leaf(1, n, 3)
        return lambda f, w: vx.torch.three_interpolate(f, indices, w, **on), inputs
    if name == "interpolate":
        return lambda v: vx.torch.interpolate(points[:4], v, points[4:], **on), (leaf(4, 2),)
    if name == "sparse_conv":
        rows = torch.arange(n, device=place)
        neighbors = torch.stack([rows - 1, rows, rows.flip(0)], dim=1)
        return lambda f, w: vx.torch.sparse_conv(f, w, neighbors, **on), (leaf(n, 2), leaf(3, 2, 3))
    if name == "index_add":
        return lambda d, s: vx.torch.index_add(d, index, s, **on), (leaf(4, 2), leaf(n, 2))
    return lambda s: vx.torch.index_reduce(s, index, 5, reduce=name, **on), (leaf(n, 2),)


def result_and_gradients(function, inputs):
    out = function(*inputs)
    return out, *torch.autograd.grad(out.square().sum(), inputs)


@pytest.mark.parametrize("name", NAMES)
def test_gradcheck(gpu, name):
    assert torch.autograd.gradcheck(*make_case(name, 7, gpu))
    assert torch.autograd.gradgradcheck(*make_case(name, 7, gpu), fast_mode=True)


@pytest.mark.parametrize("name", NAMES)
def test_gradients_stay_on_the_gpu_and_equal_the_hosts(gpu, name):
    found = result_and_gradients(*make_case(name, 5000, gpu))
    assert all(tensor.is_cuda for tensor in found)
    expected = result_and_gradients(*make_case(name, 5000, "cpu"))
    torch.testing.assert_close(found, expected, check_device=False)


@pytest.mark.parametrize("name", NAMES)
def test_a_busy_side_stream_gives_the_same_bits(gpu, name):
    function, inputs = make_case(name, 200_000, gpu, torch.float32)
    expected = [tensor.detach() for tensor in result_and_gradients(function, inputs)]
    torch.cuda.synchronize()

    def delay(grad):
        torch.cuda._sleep(100_000_000)
        return grad.clone()

    def delayed(*inputs):
        out = function(*inputs)
        out.register_hook(delay)
        return out

    with torch.cuda.stream(torch.cuda.Stream()):
        late = [delay(tensor.detach()).requires_grad_() for tensor in inputs]
        found = result_and_gradients(delayed, late)
        assert all(map(torch.equal, found, expected))


def test_mixed_precision(gpu):
    function, inputs = make_case("three_interpolate", 50, gpu, torch.bfloat16)
    with torch.autocast("cuda", torch.bfloat16):
        found = result_and_gradients(function, inputs)
    assert all(tensor.is_cuda and tensor.dtype == torch.bfloat16 for tensor in found)


def test_a_convolution_of_host_tensors_may_read_its_map_on_the_gpu(gpu):
    inputs = {name: x.cpu() for name, x in make_inputs().items()}
    features, weight, neighbors = inputs["values"], inputs["kernel"], inputs["windows"]
    found, expected = (
        result_and_gradients(
            partial(vx.torch.sparse_conv, neighbors=neighbors, device=device), (features, weight)
        )
        for device in (gpu, "host")
    )
    assert all(map(torch.equal, found, expected))


def test_an_index_on_the_host_follows_the_values(gpu):
    src = torch.ones(3, device=gpu, requires_grad=True)
    for index in ([0, 0, 1], torch.tensor([0, 0, 1])):
        out = vx.torch.index_reduce(src, index, reduce="mean")
        assert out.is_cuda
        assert torch.autograd.grad(out.sum(), src)[0].tolist() == [0.5, 0.5, 1]


def captured(call, inputs):
    """The graph of a forward and a backward pass, and the tensors that it writes."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        with_gradients(call, inputs)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        return graph, with_gradients(call, inputs)


@pytest.mark.parametrize("n", [60, 30_000])
@pytest.mark.parametrize("name", FIXED)
def test_a_captured_graph_replays_on_new_data(name, n):
    inputs = make_inputs(0, n)
    graph, outputs = captured(FIXED[name], inputs)
    for seed in (1, 2):
        fresh = make_inputs(seed, n)
        expected = with_gradients(FIXED[name], fresh)  # which must not disturb the graph's memory
        vx.empty_cache()
        for key, tensor in fresh.items():
            inputs[key].detach().copy_(tensor.detach())
        graph.replay()
        torch.testing.assert_close(outputs, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("wrong", [-7, 6, 2**30])
@pytest.mark.parametrize("name", ["index_add", "index sum", "index mean", "index max"])
def test_a_graph_skips_an_index_out_of_range(name, wrong):
    inputs = make_inputs()
    graph, outputs = captured(FIXED[name], inputs)
    rest = {"index": inputs["index"][1:], "values": inputs["values"][1:].detach().requires_grad_()}
    expected = with_gradients(FIXED[name], make_inputs() | rest)
    inputs["index"][0] = wrong
    graph.replay()
    torch.testing.assert_close(outputs[0], expected[0])
    torch.testing.assert_close(outputs[1], torch.nn.functional.pad(expected[1], (0, 0, 1, 0)))


def test_a_graph_gathers_zeros_for_an_index_out_of_range():
    inputs, padded = make_inputs(), make_inputs()
    graph, outputs = captured(FIXED["gather"], inputs)
    inputs["lists"][0, :2], padded["lists"][0, :2] = torch.tensor([2**30, -7]), -1
    graph.replay()
    torch.testing.assert_close(outputs, with_gradients(FIXED["gather"], padded))
