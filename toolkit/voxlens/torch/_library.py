"""Turns a Python function that launches kernels into an operator, `torch.ops.voxlens.*`."""

from collections.abc import Callable
from typing import Any

import torch

from voxlens.runtime import Device, choose_device
from voxlens.torch._autograd import Derivatives, kernel_from_composition, kernel_from_rules

_LIBRARY = torch.library.Library("voxlens", "DEF")
_DEVICES: dict[str, Device] = {}


def operator(
    empty_result: Callable, derivatives: Derivatives | Callable | None = None
) -> Callable[[Callable], Any]:
    """Define an operator. Its schema is the function's annotations, which must end with `device`.

    Args:
        empty_result: takes the same arguments and returns an empty tensor, which tells a compiler
            the result's shape and dtype.
        derivatives: the rules of differentiation, or a function that computes the same result from
            differentiable operators. It may be None only if the result is integers.
    """
    has_rules = isinstance(derivatives, Derivatives)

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
            return out.detach() if has_rules and out._base is not None else out

        _LIBRARY.impl(name, launch, "CompositeExplicitAutograd")
        torch.library.register_fake(defined, empty_result, lib=_LIBRARY)
        if isinstance(derivatives, Derivatives):
            autograd = torch.compiler.disable(kernel_from_rules(defined, name, derivatives))
        elif derivatives:
            autograd = torch.compiler.disable(kernel_from_composition(defined, derivatives))
        else:
            autograd = torch.library.fallthrough_kernel
        _LIBRARY.impl(name, autograd, "Autograd")
        return defined

    return define


def device_name(device: Any) -> str | None:
    """Turn a `device=` argument into a string, since an operator cannot take a `Device`."""
    if device is None or isinstance(device, str):
        return device
    if torch.compiler.is_compiling() and isinstance(device, (Device, torch.device)):
        return str(device)
    return _remembered(device)


@torch.compiler.disable
def _remembered(device: Any) -> str:
    """Store the device under a unique string. Its name does not tell two of its queues apart."""
    chosen = choose_device(device)
    name = f"{chosen} at {id(chosen):#x}"
    _DEVICES[name] = chosen
    return name
