"""An operator's derivatives: in reverse and forward mode, of any order, and under `torch.func`.

They are kernels for the dispatcher's Autograd key, as those of PyTorch's own operators are. So they
hold in compiled and exported programs too, and each of several nested transforms has its turn.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

is_transformed = torch._C._are_functorch_transforms_active
_DUAL_LEVEL = 0  # the only one. A compiled graph enters it unknown to `torch.autograd.forward_ad`


class Derivatives(NamedTuple):
    """Each is made of differentiable, deterministic operators, so higher orders are that too.

    Attributes:
        keep: `keep(ctx, out, *arguments)` saves what `backward` needs.
        backward: `backward(ctx, grad)` gives the gradients of the leading arguments.
        tangent: `tangent(operator, tangents, *arguments)` gives that of the result. `tangents` has
            one for each argument, or None.
    """

    keep: Callable
    backward: Callable
    tangent: Callable


def multilinear(operator: Callable, tangents: list, *arguments: Any) -> Tensor:
    """The tangent of an operator that is linear in each argument that can have one."""
    terms = [
        operator(*arguments[:place], tangent, *arguments[place + 1 :])
        for place, tangent in enumerate(tangents)
        if tangent is not None
    ]
    return sum(terms[1:], terms[0])


def is_differentiated(*arguments: Any) -> bool:
    """By autograd, or by the innermost transform. One further out cannot be seen from here."""
    return _requires_grad(arguments) or _has_tangent(arguments)


def _requires_grad(arguments: tuple) -> bool:
    return torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)


def _has_tangent(arguments: tuple) -> bool:
    for value in arguments:
        if _is_inexact(value) and torch._unpack_dual(value, _DUAL_LEVEL).tangent is not None:
            return True
    return False


def _is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def _below_autograd(operator: Callable, arguments: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*arguments)


def dispatch(operator: Callable, *arguments: Any) -> Any:
    """For a user's call: steps over an Autograd kernel that has nothing to do, which saves 5 µs.

    Not for use inside an operator, which a compiled graph may have called with hidden tangents.
    """
    if (
        torch.compiler.is_compiling()
        or _requires_grad(arguments)
        or is_transformed()
        or forward_ad._current_level >= 0
    ):
        return operator(*arguments)
    return _below_autograd(operator, arguments)


def by_composition(operator: Callable, composition: Callable) -> Callable:
    """Where a derivative is wanted, `composition` gives the same result by other operators."""

    def choose(*arguments: Any) -> Any:
        if is_differentiated(*arguments):
            return composition(*arguments)
        return _below_autograd(operator, arguments)

    return choose


def by_rules(operator: Callable, name: str, rules: Derivatives) -> Callable:
    """`torch.library.register_autograd` has no forward mode, and costs more for each call."""

    def forward(ctx: Any, *given: Any) -> Tensor:
        *arguments, (out, ctx.tangent) = given
        if out is None:
            out = _below_autograd(operator, arguments)
        ctx.device = arguments[-1]
        rules.keep(ctx, out, *arguments)
        return out

    def backward(ctx: Any, grad: Tensor) -> tuple:
        leading = rules.backward(ctx, grad)
        return *leading, *[None] * (len(ctx.needs_input_grad) - len(leading))

    def jvp(ctx: Any, *_: Any) -> Tensor | None:
        return vars(ctx).pop("tangent")

    passes = {step.__name__: staticmethod(step) for step in (forward, backward, jvp)}
    function: Any = type(f"voxlens_{name}_", (_SingleLevelFunction,), passes)

    def tangent_of(arguments: tuple) -> Tensor | None:
        pairs = [
            torch._unpack_dual(value, _DUAL_LEVEL) if _is_inexact(value) else (value, None)
            for value in arguments
        ]
        primals, tangents = zip(*pairs, strict=True)
        return rules.tangent(operator, tangents, *primals)

    # PyTorch turns differentiation off inside `forward` and `jvp`. What an outer transform has to
    # see is therefore computed before them, or its derivative would be zeros.
    def record(*arguments: Any) -> Tensor:
        tangent = None
        if _has_tangent(arguments):
            tangent = tangent_of(arguments)
        elif not _requires_grad(arguments):
            return _below_autograd(operator, arguments)
        if not is_transformed():
            return function.apply(*arguments, (None, tangent))
        out = _below_autograd(operator, arguments)
        with enable_single_level_autograd_function():
            return function.apply(*arguments, (out, tangent))

    return record
