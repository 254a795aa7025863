"""A layer's neighbour map, and the rule for rows that repeat a site.

The first row of a site stands for it. A map links only those rows, so it always has a reverse.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from voxlens.torch import mark_as_fixed, outside_transforms
from voxlens.voxels import Sites, Window


class Placement:
    """The sites on one side of a map, as they were when it was made."""

    def __init__(self, indices: Tensor, spatial_shape: Sequence[int]) -> None:
        self.indices, self.spatial_shape = indices, list(spatial_shape)
        self._version = _version_of(indices)

    def matches(self, indices: Tensor, spatial_shape: Sequence[int]) -> bool:
        if list(spatial_shape) != self.spatial_shape or _version_of(self.indices) != self._version:
            return False
        return indices is self.indices or torch.equal(indices, self.indices.to(indices.device))


def _version_of(indices: Tensor) -> int | None:
    """PyTorch's count of changes in place, which it does not keep in inference mode."""
    return None if indices.is_inference() else indices._version


class Repeats(NamedTuple):
    """The first row of each distinct site, and each row's place in that list."""

    firsts: Tensor
    places: Tensor


class KernelMap(NamedTuple):
    """What an `indice_key` names.

    Attributes:
        neighbors: (m, K), the input that each output reads at each offset, or -1.
        reverse: (n, K), the output that reads each input, with the offsets backwards.
        repeats: None, unless input sites repeat. The two maps then number the distinct ones, and a
            submanifold map leaves out its centre, which each row supplies for itself.
    """

    window: Window
    is_subm: bool
    inputs: Placement
    outputs: Placement
    neighbors: Tensor
    reverse: Tensor
    repeats: Repeats | None

    @property
    def indices(self) -> Tensor:
        return self.inputs.indices

    @property
    def out_indices(self) -> Tensor:
        return self.outputs.indices


def _sites(indices: Tensor, batch_size: int, shape: Sequence[int]) -> Sites:
    # Integers have no derivative, so nothing is lost by taking them out of a transform's wrapper.
    return Sites(torch.func.debug_unwrap(indices), batch_size, shape)


@torch.compiler.disable
def check_sites(indices: Tensor, batch_size: int, shape: Sequence[int]) -> None:
    with outside_transforms():
        _sites(indices, batch_size, shape)


@torch.compiler.disable
def distinct_sites(indices: Tensor, batch_size: int, shape: Sequence[int]) -> Repeats:
    with outside_transforms():
        return Repeats(*_sites(indices, batch_size, shape).distinct())


@torch.compiler.disable
def make_map(
    indices: Tensor, batch_size: int, shape: Sequence[int], window: Window, is_subm: bool
) -> KernelMap:
    inputs = Placement(indices, shape)
    with outside_transforms():
        sites = _sites(indices, batch_size, shape)
        outputs, neighbors, reverse, has_repeats = _link(sites, inputs, window, is_subm)
        repeats = Repeats(*sites.distinct()) if has_repeats else None
        if repeats is not None:
            sites = _sites(torch.func.debug_unwrap(indices)[repeats.firsts], batch_size, shape)
            outputs, neighbors, reverse, _ = _link(sites, inputs, window, is_subm)
            if is_subm:
                neighbors[:, window.offsets // 2] = -1
    mark_as_fixed(neighbors)
    mark_as_fixed(reverse)
    return KernelMap(window, is_subm, inputs, outputs, neighbors, reverse, repeats)


def _link(
    sites: Sites, inputs: Placement, window: Window, is_subm: bool
) -> tuple[Placement, Tensor, Tensor, bool]:
    shape = window.output_shape(inputs.spatial_shape)
    if is_subm:
        neighbors, has_repeats = sites.submanifold_map(window)
        return inputs, neighbors, neighbors, has_repeats
    indices, neighbors, reverse, has_repeats = sites.strided_map(window)
    return Placement(indices, shape), neighbors, reverse, has_repeats
