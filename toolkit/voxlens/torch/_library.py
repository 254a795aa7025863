"""Makes an operator, `torch.ops.voxlens.*`, of a Python function that launches kernels."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from voxlens.runtime import Device, choose_device

_LIBRARY = torch.library.Library("voxlens", "DEF")
_DEVICES: dict[str, Device] = {}


def operator(
    empty_result: Callable, keep: Callable | None = None, backward: Callable | None = None
) -> Callable[[Callable], Any]:
    """The decorated kernel's annotations are the schema, and its last argument is `device`.

    `empty_result` takes the same arguments, and tells a compiler the result's shape and dtype.
    `keep(ctx, out, *arguments)` saves what `backward(ctx, grad)` needs to give the gradients of the
    leading arguments. Each `backward` is made of these operators, so gradients of any order are
    deterministic. `torch.library.custom_op` would do as well, but costs more for each call.
    """

    def define(kernel: Callable) -> Any:
        name = kernel.__name__.removeprefix("_")
        schema = torch.library.infer_schema(kernel, mutates_args=(), op_name=name)
        _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        defined = getattr(torch.ops.voxlens, name).default

        @torch.compiler.disable
        def launch(*arguments: Any) -> Any:
            device = arguments[-1]
            out = kernel(*arguments[:-1], _DEVICES.get(device, device))
            # Autograd would not let the user change a view in place.
            return out.detach() if backward and out._base is not None else out

        _LIBRARY.impl(name, launch, "CompositeExplicitAutograd")
        torch.library.register_fake(defined, empty_result, lib=_LIBRARY)
        if keep and backward:
            _LIBRARY.impl(name, _with_autograd(name, defined, keep, backward), "Autograd")
        else:
            _LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")
        return defined

    return define


def _with_autograd(name: str, defined: Any, keep: Callable, backward: Callable) -> Callable:
    """As `torch.library.register_autograd` makes, less its walk of the schema in every call."""

    def below_autograd(*arguments: Any) -> Tensor:
        with torch._C._AutoDispatchBelowAutograd():
            return defined(*arguments)

    def forward(ctx: Any, *arguments: Any) -> Tensor:
        out = below_autograd(*arguments)
        ctx.device = arguments[-1]
        keep(ctx, out, *arguments)
        return out

    def of_all_arguments(ctx: Any, grad: Tensor) -> tuple:
        leading = backward(ctx, grad)
        return *leading, *[None] * (len(ctx.needs_input_grad) - len(leading))

    passes = {"forward": staticmethod(forward), "backward": staticmethod(of_all_arguments)}
    function: Any = type(f"voxlens_{name}_", (torch.autograd.Function,), passes)

    def record(*arguments: Any) -> Tensor:
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments):
            return function.apply(*arguments)
        return below_autograd(*arguments)

    return torch.compiler.disable(record)


def device_name(device: Any) -> str | None:
    """A `device=` argument as text, which an operator can take."""
    if device is None or isinstance(device, str):
        return device
    if torch.compiler.is_compiling() and isinstance(device, (Device, torch.device)):
        return str(device)
    return _remembered(device)


@torch.compiler.disable
def _remembered(device: Any) -> str:
    """A name alone does not tell two queues of one device apart."""
    chosen = choose_device(device)
    name = f"{chosen} at {id(chosen):#x}"
    _DEVICES[name] = chosen
    return name
