"""The windows of a sparse convolution, and the neighbour maps that they make of its sites.

A site is a row of integers: the number of a cloud, and a position in two or three dimensions.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from voxlens.runtime import MOST_ROWS, Array, Call, describe_integers, kernels, take_as
from voxlens.voxels._neighbor_maps import MOST_OFFSETS, NewMap


class Window(NamedTuple):
    """A kernel's extent along each axis, with the meanings that a dense convolution gives them."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]

    @classmethod
    def centered(cls, size: Sequence[int], dilation: Sequence[int]) -> "Window":
        """The window whose outputs lie on its inputs. Its size must be odd."""
        padding = tuple(length // 2 * step for length, step in zip(size, dilation, strict=True))
        return cls(tuple(size), (1,) * len(size), padding, tuple(dilation))

    @property
    def offsets(self) -> int:
        return math.prod(self.size)

    def output_shape(self, shape: Sequence[int]) -> list[int]:
        if self.offsets > MOST_OFFSETS:
            raise ValueError(
                f"kernel_size is {list(self.size)}; at most {MOST_OFFSETS} offsets are supported"
            )
        lengths = []
        for length, size, stride, padding, dilation in zip(shape, *self, strict=True):
            padded, span = length + 2 * padding, dilation * (size - 1) + 1
            if not span <= padded <= MOST_ROWS:
                raise ValueError(
                    f"spatial_shape is {list(shape)}. With its padding an axis has {padded} "
                    f"places; expected from the {span} that the kernel spans to {MOST_ROWS}"
                )
            lengths.append((padded - span) // stride + 1)
        return lengths


class Sites:
    """Sites that were found to lie within a batch of grids.

    Raises:
        ValueError: a site is outside, or `indices` has another number of dimensions than `shape`.
    """

    def __init__(
        self, indices: Any, batch_size: int, shape: Sequence[int], *, device: Any = None
    ) -> None:
        given, dims = describe_integers(indices, "indices"), len(shape)
        if dims not in (2, 3):
            raise ValueError(f"spatial_shape is {list(shape)}; expected two or three lengths")
        if given.shape[1:] != (1 + dims,):
            raise ValueError(
                f"indices has shape {given.shape}; expected (n, {1 + dims}): a batch index, "
                f"and a position in spatial_shape {list(shape)}"
            )
        self._call, self._shape = Call(device, given), shape
        self._rows = take_as(self._call, given, np.dtype(np.int32), "sites are")
        self._sites = kernels.Sites(self._rows, len(given), dims)
        bounds = batch_size, *_three(shape)
        if (row := self._call.run(kernels.first_site_outside, self._sites, bounds)) >= 0:
            site = self._call.read(self._rows.rows(row, row + 1))[0].tolist()
            limit = f"spatial_shape {list(shape)}"
            if not 0 <= site[0] < batch_size:
                limit = f"batch_size {batch_size}"
            raise ValueError(f"indices[{row}] is {site}, which is outside {limit}")

    def distinct(self) -> tuple[Any, Any]:
        """Return the first row of each distinct site, and each row's place in that list."""
        call, count = self._call, self._sites.count
        numbers, firsts = call.result((count,), np.int32), call.empty((count,), np.int32)
        found = call.run(kernels.number_sites, self._sites, numbers, firsts)
        return call.export(firsts.rows(0, found)), call.give(numbers)

    def submanifold_map(self, window: Window) -> tuple[Any, bool]:
        """Return the map of a centred window, and whether any site repeats.

        A neighbour is the first row of its site. If none repeats, the map is its own reverse.
        """
        found = NewMap(self._call, self._sites.count, window.offsets)
        arguments = self._sites, _for_kernels(window), found.entries
        repeats = self._call.run(kernels.submanifold_map, *arguments)
        return found.give(), repeats

    def strided_map(self, window: Window) -> tuple[Any, Any, Any, bool]:
        """Find the outputs whose windows hold a site, in order of the first row that each holds.

        Returns:
            their sites, their map, its reverse, and whether a site repeats within a window. If one
            does, the map has its first row, and the reverse has them all.
        """
        call, sites, native = self._call, self._sites, _for_kernels(window)
        coverage, outputs, firsts = self._coverage(window)
        count = call.run(kernels.number_windows, sites, native, coverage)
        placed = call.gather(outputs, firsts.rows(0, count), result=True)
        found, reverse = (NewMap(call, rows, window.offsets) for rows in (count, sites.count))
        maps = found.entries, reverse.entries
        repeats = call.run(kernels.link_windows, sites, native, coverage, *maps)
        return call.give(placed), found.give(), reverse.give(), repeats

    def _coverage(self, window: Window) -> tuple[kernels.Coverage, Array, Array]:
        shape = window.output_shape(self._shape)
        # Of the offsets along an axis, one in every `period` lies a whole stride from a position.
        periods = [s // math.gcd(s, d) for s, d in zip(window.stride, window.dilation, strict=True)]
        slots = [-(-size // period) for size, period in zip(window.size, periods, strict=True)]
        count = self._sites.count * math.prod(slots)
        if count >= MOST_ROWS:
            raise ValueError(
                f"{self._sites.count} sites lie in up to {math.prod(slots)} windows each; at most "
                f"{MOST_ROWS - 1} in all are supported. Split the batch"
            )
        outputs = self._call.empty((count, self._rows.columns), np.int32)
        numbers, firsts = (self._call.empty((count,), np.int32) for _ in range(2))
        coverage = kernels.Coverage(_three(slots), _three(shape), outputs, numbers, firsts)
        return coverage, outputs, firsts


def _three(values: Sequence[int]) -> tuple[int, ...]:
    return (*values, 1)[:3]


def _for_kernels(window: Window) -> kernels.Window:
    return kernels.Window(*map(_three, window))
