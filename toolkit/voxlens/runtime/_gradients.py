"""Calls outside `voxlens.torch` have no derivative, and must not seem to have one of zero.

So each floating-point result joins autograd's graph through a node that raises an error if a
gradient reaches it. A program that uses only indices, or never differentiates, is not affected.
Nothing here imports PyTorch. The tables name calls by their `__qualname__`.
"""

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

# The function of voxlens.torch that the error recommends instead of each call.
_COUNTERPARTS = {
    "NeighborIndex.knn": "knn",
    "NeighborIndex.radius": "knn",
    "VoxelGrid.centroids": "pool",
    "VoxelGrid.interpolate": "interpolate",
    "VoxelGrid.pool": "pool",
    "VoxelGrid.unpool": "unpool",
    "index_add": "index_add",
    "index_reduce": "index_reduce",
    "interpolate": "interpolate, or for method='linear' gather the corners that vx.triangles gives",
    "knn": "knn",
    "three_interpolate": "three_interpolate",
    "three_interpolate_grad": "three_interpolate_grad",
    "three_nn": "three_nn",
    "voxel_downsample": "pool",
}
# These calls store values where autograd cannot track them, so they are refused at once.
_STORING = {
    "HashMap.accumulate",
    "HashMap.assign",
    "HashMap.insert",
    "VoxelAccumulator.add",
    "VoxelMap.add",
    "TSDFVolume.add_depth",
    "TSDFVolume.add_points",
    "index_add",
}
# The results of these methods also depend on the points that their object was made from.
_OF_ITS_POINTS = {
    "NeighborIndex.knn",
    "NeighborIndex.radius",
    "VoxelGrid.centroids",
    "VoxelGrid.interpolate",
}
# For each index or grid, the tracked tensors that it was made from.
_made_from: weakref.WeakKeyDictionary[Any, list] = weakref.WeakKeyDictionary()
_MOST_ARRAYS = 64  # a longer list holds numbers or points, not a hash map's value arrays


def has_derivative(value: Any) -> bool:
    """Whether `value` is a tensor that autograd tracks, in reverse or in forward mode."""
    if not isinstance(getattr(value, "requires_grad", None), bool):
        return False
    torch = sys.modules["torch"]
    if value.requires_grad and torch.is_grad_enabled():
        return True
    forward_ad, autograd = torch.autograd.forward_ad, torch._C.DispatchKey.AutogradFunctionality
    # An operator's kernel runs below autograd, where asking for a tangent is an error.
    if forward_ad._current_level < 0 or torch._C._dispatch_tls_is_dispatch_key_excluded(autograd):
        return False
    return forward_ad.unpack_dual(value).tangent is not None


def _tracked(values: list) -> list:
    """Those that have a derivative. Outside forward mode, only `requires_grad` gives one."""
    if sys.modules["torch"].autograd.forward_ad._current_level < 0:
        values = [value for value in values if getattr(value, "requires_grad", None) is True]
    return values and list(filter(has_derivative, values))


def call_without_derivative(function: Callable, args: tuple, kwargs: dict[str, Any]) -> Any:
    """Call `function`, so that a derivative that depends on it is an error and not a zero."""
    name, given = function.__qualname__, [*args, *kwargs.values()]
    if name in _OF_ITS_POINTS:
        given += _made_from.get(args[0], ())
    elif name in _STORING:
        for value in given[:]:
            if isinstance(value, (list, tuple)):
                given += value[:_MOST_ARRAYS]
    sources = _tracked(given)
    if not sources:
        return function(*args, **kwargs)
    if name in _STORING:
        raise _refusal(name)
    result = function(*args, **kwargs)
    if name in ("NeighborIndex.__init__", "voxelize"):
        _made_from[args[0] if result is None else result] = sources
        return result
    return _with_raising_node(result, sources, name)


def _with_raising_node(result: Any, sources: list, name: str) -> Any:
    """Make each floating-point tensor in `result` depend on `sources`, through a raising node."""
    if isinstance(result, tuple):
        return tuple(_with_raising_node(part, sources, name) for part in result)
    if isinstance(result, dict):
        return {key: _with_raising_node(part, sources, name) for key, part in result.items()}
    if isinstance(result, sys.modules["torch"].Tensor):
        inexact = result.is_floating_point() or result.is_complex()
        return _no_derivative_function().apply(name, result.detach, *sources) if inexact else result
    if result is None or (isinstance(result, np.ndarray) and result.dtype.kind in "biu"):
        return result
    raise _refusal(name)


@functools.cache
def _no_derivative_function() -> Any:
    class NoDerivative(sys.modules["torch"].autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(ctx: Any, name: str, make_result: Callable, *_: Any) -> Any:
            ctx.call = name
            return make_result()  # a tensor that was passed in would come back as a view

        @staticmethod
        def backward(ctx: Any, *_: Any) -> Any:
            raise _refusal(ctx.call)

        jvp = backward

    return NoDerivative


def _refusal(name: str) -> ValueError:
    if name in _COUNTERPARTS:
        advice = f"Use voxlens.torch.{_COUNTERPARTS[name]}"
    else:
        advice = "Take the rows that you need with voxlens.torch.gather or voxlens.torch.pool"
    return ValueError(
        f"{name} has no derivative, but depends on a tensor that requires grad. {advice}, or "
        "detach that tensor"
    )
