"""Users' arguments as an operator's schema wants them, in code that a compiler can trace."""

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

_HALVES = (torch.float16, torch.bfloat16)
_INTEGERS = ("index", "splits", "query_splits", "count", "start")


def tensors(**arguments: Any) -> list[Tensor]:
    """All on the device of the first tensor, with half precision widened."""
    places = [value.device for value in arguments.values() if isinstance(value, Tensor)]
    found = []
    for name, value in arguments.items():
        value = tensor(value, name)
        if places and value.device != places[0]:
            value = value.to(places[0])
        found.append(value.float() if value.dtype in _HALVES else value)
    return found


def in_one_unit(points: Any, queries: Any) -> tuple[Any, Any]:
    """As `vx.knn` takes a `PointCloud` on either side: with z in the unit of x, or not at all."""
    if not (isinstance(points, PointCloud) or isinstance(queries, PointCloud)):
        return points, queries
    of_points, of_queries = z_scales(points, queries)
    return _z_scaled(points, "points", of_points), _z_scaled(queries, "queries", of_queries)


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
    """Not shared, since autograd would not see another library's array change."""
    array = (describe_integers if name in _INTEGERS else describe)(value, name)
    return Call("host", array).export(array, TorchOnHost())


def optional(value: Any, name: str) -> Tensor | None:
    return None if value is None else tensor(value, name)


def narrowed(result: Tensor, given: Any) -> Tensor:
    if isinstance(given, Tensor) and given.dtype in _HALVES and result.is_floating_point():
        return result.to(given.dtype)
    return result


def integer(value: Any, name: str) -> int:
    """Its range is the kernel's to check: comparing a symbolic size would fix it."""
    if isinstance(value, torch.SymInt) or (type(value) is int and torch.compiler.is_compiling()):
        return value
    return whole_number(value, name, -(2**63), 2**63 - 1)


def real(value: Any, name: str) -> float:
    return value if type(value) is float else real_number(value, name)


def constant(value: Any, name: str) -> Any:
    """For a number that a result depends on, but that an operator cannot take as a tensor."""
    if isinstance(value, Tensor) and (
        has_derivative(value) or torch._C._functorch.is_functorch_wrapped_tensor(value)
    ):
        raise ValueError(f"{name} can have no derivative: pass a number, such as {name}.item()")
    return value


def scalar(value: Any, name: str) -> Any:
    value = constant(value, name)
    if isinstance(value, np.generic):
        value = value.item()
    fits = -(2**63) <= value < 2**64 if isinstance(value, int) else isinstance(value, complex)
    return value if fits else real(value, name)


def text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{name} is {value!r}; expected a name")
    return value


def distance_dtype(*points: Tensor) -> torch.dtype:
    narrow = all(p.is_floating_point() and p.dtype != torch.float64 for p in points)
    return torch.float32 if narrow else torch.float64
