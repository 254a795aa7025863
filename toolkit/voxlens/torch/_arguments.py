"""Converts users' arguments to the types of an operator's schema, in code that can be compiled."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from voxlens.cloud import PointCloud
from voxlens.neighbors import z_scales
from voxlens.runtime import (
    Call,
    TorchOnHost,
    describe,
    describe_integers,
    has_derivative,
    real_number,
    whole_number,
)
from voxlens.torch._internals import is_wrapped_by_transform

_HALVES = (torch.float16, torch.bfloat16)
_INTEGERS = ("index", "neighbors", "splits", "query_splits", "count", "start")


def tensors(**arguments: Any) -> list[Tensor]:
    """Return the arguments as tensors on the first one's device, with 16-bit floats as float32."""
    devices = [value.device for value in arguments.values() if isinstance(value, Tensor)]
    found = []
    for name, value in arguments.items():
        value = tensor(value, name)
        if devices and value.device != devices[0]:
            value = value.to(devices[0])
        found.append(value.float() if value.dtype in _HALVES else value)
    return found


def in_one_unit(
    points: Any, queries: Any, names: tuple[str, str] = ("points", "queries")
) -> tuple[Any, Any]:
    """Bring z into the unit of x where either side is a `PointCloud`, as `vx.knn` does."""
    if not (isinstance(points, PointCloud) or isinstance(queries, PointCloud)):
        return points, queries
    of_points, of_queries = z_scales(**{names[0]: points, names[1]: queries})
    return _z_scaled(points, names[0], of_points), _z_scaled(queries, names[1], of_queries)


def _z_scaled(value: Any, name: str, scale: float) -> Any:
    if scale == 1 or value is None:
        return value
    given = tensor(value, name)
    given = given.to(distance_dtype(given))
    return torch.cat([given[..., :2], given[..., 2:] * scale], dim=-1)


def tensor(value: Any, name: str) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if torch.compiler.is_compiling() and name in _INTEGERS and isinstance(value, (list, tuple)):
        return torch.tensor(value, dtype=None if value else torch.int64)
    return _copied(value, name)


@torch.compiler.disable
def _copied(value: Any, name: str) -> Tensor:
    """Copy another library's array. Autograd would not see a shared one change."""
    array = (describe_integers if name in _INTEGERS else describe)(value, name)
    return Call("host", array).export(array, TorchOnHost())


def optional(value: Any, name: str) -> Tensor | None:
    return None if value is None else tensor(value, name)


def narrowed(result: Tensor, given: Any) -> Tensor:
    """Return `result` in half precision if the `given` argument was."""
    if isinstance(given, Tensor) and given.dtype in _HALVES and result.is_floating_point():
        return result.to(given.dtype)
    return result


def integer(value: Any, name: str) -> int:
    """Check the type only. Comparing a symbolic size would fix it, so kernels check the range."""
    if isinstance(value, torch.SymInt) or (type(value) is int and torch.compiler.is_compiling()):
        return value
    return whole_number(value, name, -(2**63), 2**63 - 1)


def real(value: Any, name: str) -> float:
    return value if type(value) is float else real_number(value, name)


def constant(value: Any, name: str) -> Any:
    """Refuse a differentiated tensor for an argument that the operator takes as a plain number."""
    if isinstance(value, Tensor) and (has_derivative(value) or is_wrapped_by_transform(value)):
        raise ValueError(f"{name} can have no derivative: pass a number, such as {name}.item()")
    return value


def scalar(value: Any, name: str) -> Any:
    """Return `value` as one of the Python numbers that PyTorch's `Scalar` can hold."""
    value = constant(value, name)
    if isinstance(value, np.generic):
        value = value.item()
    fits = -(2**63) <= value < 2**64 if isinstance(value, int) else isinstance(value, complex)
    return value if fits else real(value, name)


def text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{name} is {value!r}; expected a name")
    return value


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """The dtype to compute floats in: float32, or a wider one as it is."""
    return torch.promote_types(dtype, torch.float32)


def distance_dtype(*points: Tensor) -> torch.dtype:
    narrow = all(p.is_floating_point() and p.dtype != torch.float64 for p in points)
    return torch.float32 if narrow else torch.float64
