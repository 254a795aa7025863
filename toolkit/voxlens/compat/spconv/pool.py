"""Max pooling."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from voxlens.compat.spconv._lacking import lacks, refuse_options
from voxlens.compat.spconv._layer import WindowLayer, distinct_rows
from voxlens.compat.spconv.core import ConvAlgo, SparseConvTensor
from voxlens.torch import gather

_VALUES_AT_ONCE = 2**23


class SparseMaxPool(WindowLayer):
    """The base of max pooling in either number of dimensions."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        refuse_options(record_voxel_count=record_voxel_count)
        stride = kernel_size if stride is None else stride
        super().__init__(kernel_size, stride, padding, dilation, indice_key, name)

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check_input(input)
        used = self._map_for(input)
        features = distinct_rows(input.features, used)
        # Gathering the winners gives a gradient that repeats, where windows overlap too.
        winners = _winners(features.detach(), used.neighbors.to(features.device))
        return self._output(input, gather(features.flatten(), winners), used, used.outputs)


def _winners(features: Tensor, neighbors: Tensor) -> Tensor:
    """Where each window's first maximum is in the flattened features, or -1 if that is not above 0.

    spconv starts each maximum at 0 on every device, and its checkpoints were trained so.
    """
    channels, found = features.shape[1], []
    columns = torch.arange(channels, device=features.device)
    length = max(_VALUES_AT_ONCE // max(neighbors.shape[1] * channels, 1), 1)
    for block in neighbors.split(length):
        greatest, offsets = gather(features, block).max(1)
        places = block.gather(1, offsets).long() * channels + columns
        found.append(places.masked_fill(greatest <= 0, -1))
    return torch.cat(found)


class SparseMaxPool2d(SparseMaxPool):
    """Like `SparseMaxPool3d`."""

    ndim = 2


class SparseMaxPool3d(SparseMaxPool):
    """The greatest of 0 and a window's features, at each output whose window holds a site."""

    ndim = 3


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(lacks(f"pool.{name}"))
