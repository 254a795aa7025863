"""What PyTorch's compilers and checkers ask of an operator."""

from functools import partial

import pytest

import voxlens as vx
from torch_cases import CALLS, LEARNED, PLACE, make_inputs, results, torch, vxt, with_gradients

# The other reductions differ from these only in their gradients' arithmetic.
SOME = [name for name in CALLS if not name.startswith(("index ", "segment "))]
SOME += ["index mean", "index max", "index count", "segment std", "segment p30", "segment argmax"]


class Model(torch.nn.Module):
    def __init__(self, names):
        super().__init__()
        self.calls = [CALLS[name] for name in names]

    def forward(self, inputs):
        return [out for call in self.calls for out in results(call, inputs)]


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.fixture(scope="module")
def seen():
    """Each operator's arguments, from forward and backward passes."""
    calls = {}

    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.namespace == "voxlens":
                calls.setdefault(operator, []).append(args)
            return operator(*args, **(kwargs or {}))

    inputs = make_inputs()
    with Recorder():
        for call in CALLS.values():
            with_gradients(call, inputs)
    return calls


def test_every_operator_passes_opcheck(seen):
    defined = {name for name in torch._C._dispatch_get_all_op_names() if "voxlens::" in name}
    assert {operator.name() for operator in seen} == defined
    for operator, calls in seen.items():
        fresh = [
            [x.detach().requires_grad_(x.requires_grad) if torch.is_tensor(x) else x for x in args]
            for args in calls
        ]
        torch.library.opcheck(operator, fresh[0])
        for args in fresh[1:]:
            torch.library.opcheck(operator, args, test_utils="test_faketensor")


def test_one_graph_serves_every_size():
    model = Model(SOME)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    for seed, n, stance in [(0, 27, "default"), (1, 60, "fail_on_recompile")]:
        inputs = make_inputs(seed, n)
        with torch.compiler.set_stance(stance):
            found = with_gradients(compiled, inputs)
        torch.testing.assert_close(found, with_gradients(model, inputs))


def test_inductor():
    names = ["knn", "chamfer", "interpolate", "gather", "segment max", "sparse_conv"]
    model, inputs = Model(names), make_inputs()
    found = with_gradients(torch.compile(model, fullgraph=True), inputs)
    torch.testing.assert_close(found, with_gradients(model, inputs))


def test_a_program_exported_without_gradients_can_be_saved_and_trained(tmp_path):
    model, example = Model(SOME), {name: x.detach() for name, x in make_inputs().items()}
    torch.export.save(torch.export.export(model, (example,)), tmp_path / "model.pt2")
    loaded, inputs = torch.export.load(tmp_path / "model.pt2").module(), make_inputs(1)
    torch.testing.assert_close(with_gradients(loaded, inputs), with_gradients(model, inputs))


def test_lists_and_devices_need_no_graph_break():
    device = vx.devices()[0]

    def call(t):
        nearest = vxt.knn(t["points"], t["points"], 2, splits=[0, 9, 24], radius=1, device=device)[
            1
        ]
        return vxt.gather(t["values"], nearest, device=torch.device(PLACE))

    compiled, inputs = torch.compile(call, backend="eager", fullgraph=True), make_inputs()
    assert torch.equal(compiled(inputs), call(inputs))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", [name for name in SOME if "conv" not in name])
def test_under_autocast_half_precision_is_computed_in_float32(name, dtype):
    """Convolutions are left out, since they follow autocast."""
    half = make_inputs(dtype=dtype)
    single = {
        key: x.detach().float().requires_grad_(key in LEARNED) if x.is_floating_point() else x
        for key, x in half.items()
    }
    with torch.autocast(torch.device(PLACE).type, dtype):
        found = results(CALLS[name], half)
    for out, expected in zip(found, results(CALLS[name], single), strict=True):
        assert out.dtype == (dtype if expected.requires_grad else expected.dtype)
        assert torch.equal(out, expected.to(out.dtype))
    loose = {"check_dtype": False, "atol": 0.1, "rtol": 0.05}
    torch.testing.assert_close(*(with_gradients(CALLS[name], t) for t in (half, single)), **loose)


@pytest.mark.parametrize("name", SOME)
def test_any_result_may_be_changed_in_place(name):
    def doubled(t):
        return [out.mul_(2) for out in results(CALLS[name], t)]

    inputs = make_inputs()
    expected = [2 * out for out in results(CALLS[name], inputs)]
    torch.testing.assert_close(doubled(inputs), expected)


def pooled(grid, inputs):
    return vx.torch.unpool(grid, vx.torch.pool(grid, inputs["values"], "max"))


class Pooling(torch.nn.Module):
    def __init__(self, grid):
        super().__init__()
        self.grid = grid

    def forward(self, inputs):
        return pooled(self.grid, inputs)


@pytest.mark.parametrize("kind", ["torch", "numpy"])
def test_pooling_is_one_graph_for_one_grid_after_another(kind):
    compiled = torch.compile(pooled, backend="aot_eager", fullgraph=True)
    for seed, n in enumerate([24, 24, 60, 90]):
        inputs = make_inputs(seed, n)
        points = inputs["points"].clone()
        points[: seed % 2] = torch.nan
        if kind == "torch":
            grid = vx.voxelize(points, 0.4)
        else:  # a compiler cannot see a GPU's grid that was not made from tensors
            grid = vx.voxelize(points.cpu().numpy(), 0.4, device="cpu")
        expected = with_gradients(Pooling(grid), inputs)
        torch.testing.assert_close(with_gradients(partial(compiled, grid), inputs), expected)
    exported = torch.export.export(Pooling(grid), (inputs,)).module()
    torch.testing.assert_close(with_gradients(exported, inputs), expected)


@pytest.mark.parametrize("name", SOME)
def test_tensors_from_inference_mode_serve_inside_and_outside_it(name):
    plain = {key: x.detach() for key, x in make_inputs().items()}
    expected = results(CALLS[name], plain)
    with torch.inference_mode():
        frozen = {key: x.clone() for key, x in plain.items()}
        torch.testing.assert_close(results(CALLS[name], frozen), expected)
    with torch.autograd.forward_ad.dual_level():
        torch.testing.assert_close(results(CALLS[name], frozen), expected)
