"""What a downsampling is asked to do, checked before any point is seen."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from voxlens.reduce import REDUCTIONS
from voxlens.runtime import describe, one_of
from voxlens.voxels import Lattice, check_keep


class Recipe(NamedTuple):
    """`voxel_size` and `origin` have one entry for all axes, or one for each."""

    voxel_size: tuple[float, ...]
    origin: tuple[float, ...]
    keep: str
    reduce: dict[str, str]

    @classmethod
    def checked(cls, voxel_size: Any, origin: Any, keep: Any, reduce: Any) -> "Recipe":
        if reduce is not None and not isinstance(reduce, Mapping):
            raise TypeError(f"reduce is {reduce!r}; expected a dict such as {{'intensity': 'max'}}")
        check_keep(keep, reduce)
        reduce = {
            name: one_of(reduction, f"reduce[{name!r}]", REDUCTIONS)
            for name, reduction in (reduce or {}).items()
        }
        lengths = describe(voxel_size, "voxel_size").size, describe(origin, "origin").size
        dims = 2 if 2 in lengths else 3
        lattice = Lattice.checked(voxel_size, origin, np.dtype(np.float64), dims)
        return cls(_shortest(lattice.size[:dims]), _shortest(lattice.origin[:dims]), keep, reduce)

    def lattice(self, points: np.ndarray) -> Lattice:
        size, origin = (axes[0] if len(axes) == 1 else axes for axes in self[:2])
        return Lattice.checked(size, origin, points.dtype, points.shape[1])

    def __str__(self) -> str:
        return ", ".join(
            f"{name}={value[0] if isinstance(value, tuple) and len(value) == 1 else value!r}"
            for name, value in self._asdict().items()
            if value
        )


def _shortest(axes: tuple[float, ...]) -> tuple[float, ...]:
    return axes[:1] if len(set(axes)) == 1 else axes
