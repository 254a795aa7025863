"""An operator's derivatives: in reverse and forward mode, of any order, and under `torch.func`.

They are kernels for the dispatcher's Autograd key, as in PyTorch's own operators. So they also work
in compiled and exported programs, and under nested transforms. `_internals.py` says why
`torch.library.register_autograd` cannot make them.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from voxlens.torch._internals import (
    SingleLevelFunction,
    below_autograd,
    enable_single_level_autograd_function,
    is_transformed,
)

# Forward mode has only this level. It is passed explicitly, because a compiled graph enters it
# without telling `torch.autograd.forward_ad`.
_DUAL_LEVEL = 0


class Derivatives(NamedTuple):
    """An operator's rules of differentiation.

    Write them with differentiable, deterministic operators, so that higher orders work too.

    Attributes:
        setup_context: `setup_context(ctx, out, *arguments)` saves what `backward` needs.
            `ctx.device` is already the operator's `device` argument.
        backward: `backward(ctx, grad)` returns the gradients of the first arguments, in order.
            The other arguments get None.
        jvp: `jvp(operator, tangents, *arguments)` returns the tangent of the result. `tangents`
            has an entry for each argument, which is None if the argument has no tangent.
    """

    setup_context: Callable
    backward: Callable
    jvp: Callable


def multilinear_jvp(operator: Callable, tangents: list, *arguments: Any) -> Tensor:
    """The product rule: the `jvp` of an operator that is linear in each differentiable argument."""
    terms = [
        operator(*arguments[:position], tangent, *arguments[position + 1 :])
        for position, tangent in enumerate(tangents)
        if tangent is not None
    ]
    return sum(terms[1:], terms[0])


def is_differentiated(*arguments: Any) -> bool:
    """Whether autograd or the innermost transform wants a derivative in any of the arguments.

    What an outer transform wants cannot be seen from here.
    """
    return _requires_grad(arguments) or _has_tangent(arguments)


def autograd_if_needed(*arguments: Any) -> AbstractContextManager:
    """A context in which operators skip their Autograd kernels, unless a derivative may be wanted.

    It saves time in a backward pass that calls several operators on the same arguments.
    """
    if torch.compiler.is_compiling() or is_transformed() or is_differentiated(*arguments):
        return nullcontext()
    return below_autograd()


def kernel_from_composition(operator: Callable, composition: Callable) -> Callable:
    """Make an Autograd kernel that calls `composition` whenever a derivative is wanted.

    `composition` must compute the operator's result from other, differentiable operators.
    """

    def kernel(*arguments: Any) -> Any:
        if is_differentiated(*arguments):
            return composition(*arguments)
        return _call_below_autograd(operator, arguments)

    return kernel


def kernel_from_rules(operator: Callable, name: str, rules: Derivatives) -> Callable:
    """Make an Autograd kernel that differentiates the operator by `rules`."""
    function = _autograd_function(operator, name, rules)

    # PyTorch turns differentiation off inside a function's `forward` and `jvp`. So whatever an
    # outer transform must see is computed here, before them, or its derivative would be zeros.
    def kernel(*arguments: Any) -> Tensor:
        tangent = None
        if _has_tangent(arguments):
            primals, tangents = zip(*map(_primal_and_tangent, arguments), strict=True)
            tangent = rules.jvp(operator, tangents, *primals)
        elif not _requires_grad(arguments):
            return _call_below_autograd(operator, arguments)
        if not is_transformed():
            return function.apply(*arguments, (None, tangent))
        out = _call_below_autograd(operator, arguments)
        with enable_single_level_autograd_function():
            return function.apply(*arguments, (out, tangent))

    return kernel


def _autograd_function(operator: Callable, name: str, rules: Derivatives) -> Any:
    """Make the class that adds the operator to autograd's graph.

    Its `apply` takes the operator's arguments, and then a pair: the result if that is already
    computed, and the result's tangent if it has one.
    """

    def forward(ctx: Any, *given: Any) -> Tensor:
        *arguments, (out, ctx.tangent) = given
        if out is None:
            out = _call_below_autograd(operator, arguments)
        ctx.device = arguments[-1]
        rules.setup_context(ctx, out, *arguments)
        return out

    def backward(ctx: Any, grad: Tensor) -> tuple:
        gradients = rules.backward(ctx, grad)
        padding = [None] * (len(ctx.needs_input_grad) - len(gradients))
        return *gradients, *padding

    def jvp(ctx: Any, *_: Any) -> Tensor | None:
        return vars(ctx).pop("tangent")  # so that the graph does not keep it alive

    methods = {method.__name__: staticmethod(method) for method in (forward, backward, jvp)}
    # Users see the class's name in a result's `grad_fn`.
    return type(f"voxlens_{name}_", (SingleLevelFunction,), methods)


def _requires_grad(arguments: tuple) -> bool:
    return torch.is_grad_enabled() and any(
        isinstance(value, Tensor) and value.requires_grad for value in arguments
    )


def _has_tangent(arguments: tuple) -> bool:
    return any(_primal_and_tangent(value)[1] is not None for value in arguments)


def _primal_and_tangent(value: Any) -> tuple[Any, Tensor | None]:
    if isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex()):
        return forward_ad.unpack_dual(value, level=_DUAL_LEVEL)
    return value, None


def _call_below_autograd(operator: Callable, arguments: Any) -> Any:
    with below_autograd():
        return operator(*arguments)
