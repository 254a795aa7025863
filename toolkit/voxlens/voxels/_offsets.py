"""The offsets at which a grid looks for a voxel's neighbours."""

import itertools
from typing import Any

import numpy as np

from voxlens.runtime import Call, describe_integers, take_as, whole_number

# By dimensions and connectivity: along how many axes an adjacent voxel may be offset.
_MOST_STEPS = {2: {4: 1, 8: 2}, 3: {6: 1, 18: 2, 26: 3}}


def checked_offsets(connectivity: Any, offsets: Any, dims: int) -> np.ndarray:
    """The (K, dims) int64 offsets that the arguments of `VoxelGrid.neighbors` ask for."""
    if offsets is None:
        return _adjacent(connectivity, dims)
    if connectivity is not None:
        raise ValueError("connectivity and offsets are both given; expected one of them")
    given = describe_integers(offsets, "offsets")
    if given.shape[1:] != (dims,):
        raise ValueError(f"offsets has shape {given.shape}; expected (K, {dims})")
    call = Call("host", given)
    return call.read(take_as(call, given, np.dtype(np.int64), "keys are"))


def _adjacent(connectivity: Any, dims: int) -> np.ndarray:
    known = list(_MOST_STEPS[dims])
    count = known[-1] if connectivity is None else whole_number(connectivity, "connectivity")
    if count not in known:
        raise ValueError(f"connectivity is {count}; expected one of {known}")
    steps = itertools.product((-1, 0, 1), repeat=dims)
    return np.array(
        [s for s in steps if 0 < dims - s.count(0) <= _MOST_STEPS[dims][count]], np.int64
    )
