"""The decorator that makes a public call safe to use in a PyTorch program.

Nothing here imports PyTorch: the decorator acts only once the user's program has loaded it.
"""

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from voxlens.runtime._gradients import call_without_derivative

_Definition = TypeVar("_Definition", bound=Callable)

_SPECIAL_METHODS = ("__init__", "__contains__", "__getitem__", "__setitem__", "__delitem__")
_NOT_USER_CODE = ("voxlens.", "torch.")
# Calls a function. Once PyTorch's compiler is loaded, this becomes a version that it skips.
_call_untraced: Any = operator.call


def opaque_to_pytorch(definition: _Definition) -> _Definition:
    """Mark a public function, or a class's public methods, as code that PyTorch cannot see into.

    Kernels work on raw addresses, so PyTorch can neither trace nor differentiate them:

    - `torch.compile` steps over the call, with one graph break.
    - A gradient that reaches a result raises an error, instead of being lost (see `_gradients.py`).

    A class's base classes need the decorator too. The operators of `voxlens.torch` do not take it.
    """
    if inspect.isclass(definition):
        _wrap_methods(definition)
        return definition
    wrapper = _wrap(definition)
    if "._" in wrapper.__module__:
        # Pickles name the function as `voxlens.<name>`, so that its private module is free to move.
        wrapper.__module__ = "voxlens"
    return cast(_Definition, wrapper)


def users_stacklevel() -> int:
    """Return the `stacklevel` that makes `warnings.warn` point at the user's line.

    It is not a constant, since `opaque_to_pytorch` adds more frames once PyTorch is loaded.
    """
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_NOT_USER_CODE):
        level, frame = level + 1, frame.f_back
    return level


def _wrap_methods(cls: type) -> None:
    for name, member in list(vars(cls).items()):
        if name.startswith("_") and name not in _SPECIAL_METHODS:
            continue
        if inspect.isfunction(member):
            setattr(cls, name, _wrap(member))
        elif isinstance(member, classmethod):
            setattr(cls, name, classmethod(_wrap(member.__func__)))
        elif isinstance(member, property) and member.fget:
            setattr(cls, name, member.getter(_wrap(member.fget)))


def _wrap(function: Callable) -> Callable:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not _pytorch_is_loaded():
            return function(*args, **kwargs)
        return _call_untraced(call_without_derivative, function, args, kwargs)

    return call


def _pytorch_is_loaded() -> bool:
    """Also tells PyTorch's compiler what to skip, the first time that it is found loaded.

    `torch.compiler.disable` cannot simply decorate each function: that would make `import voxlens`
    load PyTorch and its compiler, which takes seconds.
    """
    global _call_untraced
    if _call_untraced is operator.call and "torch._dynamo" in sys.modules:
        from torch._dynamo.eval_frame import skip_code

        # All wrappers share one code object, which would be compiled again for each function.
        skip_code(_wrap(lambda: None).__code__)
        skip_code(_pytorch_is_loaded.__code__)
        _call_untraced = sys.modules["torch"].compiler.disable(
            operator.call, reason="only the functions of voxlens.torch can be part of a graph"
        )
    return "torch" in sys.modules


# This is what `torch.compiler.assume_constant_result` sets, without importing PyTorch. The compiler
# then runs the function instead of tracing it.
_pytorch_is_loaded._dynamo_marked_constant = True  # type: ignore[attr-defined]
