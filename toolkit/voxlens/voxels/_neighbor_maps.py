"""A neighbour map, checked, reversed, sorted, or listed as pairs.

A map is (m, K) integers: the input that each output reads at each offset, or -1. Its reverse is
(n, K): the output that reads each input, with the offsets in the opposite order.
"""

from typing import Any, NamedTuple

import numpy as np

from voxlens.runtime import Array, Call, checked_indices, describe_integers, kernels, take_indices

MOST_OFFSETS = 2**16  # so that a place among a block's lists fits int32


class Pairs(NamedTuple):
    """A map without its gaps. Each of its blocks of rows has a list for each offset.

    Attributes:
        counts: (blocks, K), the lists' lengths.
        inputs: (blocks, K, length). What lies past the end of a list is undefined.
        outputs: likewise, or None.
        places: None, or (m, K): where each entry is in its block's flattened lists. A gap has
            `K * length`.
    """

    counts: Any
    inputs: Any
    outputs: Any
    places: Any


def neighbor_map(array: Array) -> kernels.NeighborMap:
    """Describe an int32 array to the kernels."""
    (rows, offsets), (row_bytes, offset_bytes) = array.shape, array.byte_strides
    return kernels.NeighborMap(array, rows, offsets, row_bytes // 4, offset_bytes // 4)


class NewMap:
    """Memory for a map, in the layout that the call's device reads fastest."""

    def __init__(self, call: Call, rows: int, offsets: int) -> None:
        self._call = call
        if call.gpu_schedule:
            self._memory = call.result((offsets, rows), np.int32)
            self.entries = kernels.NeighborMap(self._memory, rows, offsets, 1, rows)
        else:
            self._memory = call.result((rows, offsets), np.int32)
            self.entries = neighbor_map(self._memory)

    def give(self) -> Any:
        given = self._call.give(self._memory)
        return given.T if self._call.gpu_schedule else given


def check_neighbors(neighbors: Any, inputs: int, *, device: Any = None) -> None:
    given = describe_integers(neighbors, "neighbors")
    if given.columns > MOST_OFFSETS:
        raise ValueError(
            f"neighbors has {given.columns} columns; at most {MOST_OFFSETS} are supported"
        )
    limit = f"features has {inputs} rows"
    checked_indices(Call(device, given), given, "neighbors", inputs, limit, -1)


def reverse_of(neighbors: Any, inputs: int, *, device: Any = None) -> Any:
    """Return a map's reverse, or None if it may have none.

    It has none if two outputs read one input at the same offset. A CUDA graph cannot find that out.
    """
    given = describe_integers(neighbors, "neighbors")
    call = Call(device, given)
    if call.capturing:
        return None
    taken = take_map(call, given, inputs)
    reverse = NewMap(call, inputs, taken.offsets)
    is_shared = call.run(kernels.reverse_map, taken, reverse.entries)
    return None if is_shared else reverse.give()


def sort_by_gaps(neighbors: Any, inputs: int, *, device: Any = None) -> tuple[Any, Any, Any]:
    """Sort the rows of a map of at most `MOST_MASKED_OFFSETS`, so that like gaps meet.

    Returns:
        the sorted map, the row that each of its rows was, and a mask of the offsets that each has.
    """
    given = describe_integers(neighbors, "neighbors")
    call = Call(device, given)
    taken = take_map(call, given, inputs)
    order, masks = (call.result((taken.rows,), np.int32) for _ in range(2))
    ranked = NewMap(call, taken.rows, taken.offsets)
    call.run(kernels.sort_by_gaps, taken, ranked.entries, order, masks)
    return ranked.give(), call.give(order), call.give(masks)


def pairs_of(
    neighbors: Any, inputs: int, length: int, *, with_places: bool = False, device: Any = None
) -> Pairs:
    """List a map in blocks of `length` rows. The result has either `places` or `outputs`."""
    given = describe_integers(neighbors, "neighbors")
    call = Call(device, given)
    lists = listed(call, take_map(call, given, inputs), inputs, length, with_places)
    return Pairs(*(call.give(array) if isinstance(array, Array) else None for array in lists[1:]))


def listed(
    call: Call, entries: kernels.NeighborMap, inputs: int, length: int, with_places: bool = False
) -> kernels.PairLists:
    shape = -(-entries.rows // length), entries.offsets
    lists = kernels.PairLists(
        length,
        call.result(shape, np.int32),
        call.result((*shape, length), np.int32),
        None if with_places else call.result((*shape, length), np.int32),
        call.result((entries.rows, entries.offsets), np.int32) if with_places else None,
    )
    call.run(kernels.list_pairs, entries, inputs, lists)
    return lists


def take_map(call: Call, given: Array, inputs: int) -> kernels.NeighborMap:
    """Take a map in whatever layout it has, unless it must be copied anyway."""
    if given.dtype == np.int32 and given.is_within_reach(call.device):
        return neighbor_map(given)
    narrow = call.empty(given.shape, np.int32)
    call.run(kernels.indices_within, take_indices(call, given), given.size, inputs, narrow)
    return neighbor_map(narrow)
