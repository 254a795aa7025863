"""What PyTorch users need of the calls that are not its operators. Nothing here imports it.

`torch.compile` must step over such a call, since kernels work on raw addresses. And a gradient
must not be lost in silence.
"""

import dataclasses
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

from voxlens.runtime._gradients import call_without_derivative

_SPECIAL_METHODS = ("__init__", "__contains__", "__getitem__", "__setitem__", "__delitem__")
_NOT_THE_USERS = ("voxlens.", "torch.")
_untraced: Any = operator.call


def guard_calls(things: Iterable[Any]) -> None:
    """Guard public functions, in every public module that names them, and classes' methods."""
    functions = {}
    classes: set[type] = set()
    for thing in things:
        if inspect.isfunction(thing):
            functions[id(thing)] = _guarded(thing)
        elif inspect.isclass(thing) and not dataclasses.is_dataclass(thing):
            classes.update(c for c in thing.__mro__ if c.__module__.startswith("voxlens"))
    for owner in classes:
        _guard_methods(owner)
    # Private modules keep the plain functions, so a call is guarded once.
    for path, module in list(sys.modules.items()):
        if path.partition(".")[0] == "voxlens" and "._" not in path:
            for name, thing in list(vars(module).items()):
                if guarded := functions.get(id(thing)):
                    setattr(module, name, guarded)
                    if path == "voxlens":
                        guarded.__module__ = path  # where pickle will look for it


def users_stacklevel() -> int:
    """For `warnings.warn`. A guard adds frames, and more of them once the compiler is loaded."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS):
        level, frame = level + 1, frame.f_back
    return level


def _guard_methods(owner: type) -> None:
    for name, member in list(vars(owner).items()):
        if name.startswith("_") and name not in _SPECIAL_METHODS:
            continue
        if inspect.isfunction(member):
            setattr(owner, name, _guarded(member))
        elif isinstance(member, classmethod):
            setattr(owner, name, classmethod(_guarded(member.__func__)))
        elif isinstance(member, property) and member.fget:
            setattr(owner, name, member.getter(_guarded(member.fget)))


def _guarded(function: Callable) -> Callable:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not _pytorch_is_loaded():
            return function(*args, **kwargs)
        return _untraced(call_without_derivative, function, args, kwargs)

    return call


def _pytorch_is_loaded() -> bool:
    """The first time that its compiler is loaded too, this tells it what to leave alone."""
    global _untraced
    if _untraced is operator.call and "torch._dynamo" in sys.modules:
        from torch._dynamo.eval_frame import skip_code

        # All guards share one code object, which would be compiled again for each function.
        skip_code(_guarded(lambda: None).__code__)
        skip_code(_pytorch_is_loaded.__code__)
        _untraced = sys.modules["torch"].compiler.disable(
            operator.call, reason="only the functions of voxlens.torch can be part of a graph"
        )
    return "torch" in sys.modules


# As `torch.compiler.assume_constant_result` does: the compiler runs it, rather than tracing it.
_pytorch_is_loaded._dynamo_marked_constant = True  # type: ignore[attr-defined]
