"""The convolutions."""

import math
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from voxlens.compat.spconv._lacking import lacks, refuse_options
from voxlens.compat.spconv._layer import WindowLayer, distinct_rows
from voxlens.compat.spconv._maps import KernelMap, check_sites
from voxlens.compat.spconv.core import ConvAlgo, SparseConvTensor
from voxlens.runtime import whole_number
from voxlens.torch import convolve, gather
from voxlens.voxels import Window


class SparseConvolution(WindowLayer):
    """The base of all convolutions. `weight` is (out, *kernel_size, in)."""

    inverse = transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        refuse_options(groups=groups != 1, record_voxel_count=record_voxel_count)
        super().__init__(kernel_size, stride, padding, dilation, indice_key, name)
        self.in_channels = whole_number(in_channels, "in_channels", 1)
        self.out_channels = whole_number(out_channels, "out_channels", 1)
        self.groups, self.algo = groups, algo
        self.weight = nn.Parameter(torch.empty(out_channels, *self.kernel_size, in_channels))
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters as PyTorch's dense convolutions do, and spconv's."""
        bound = (self.in_channels * math.prod(self.kernel_size)) ** -0.5
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        channels = f"{self.in_channels}, {self.out_channels}"
        return f"{channels}, {super().extra_repr()}, bias={self.bias is not None}"

    def forward(
        self, input: SparseConvTensor, add_input: SparseConvTensor | None = None
    ) -> SparseConvTensor:
        self._check_input(input)
        if input.features.shape[1] != self.in_channels:
            raise ValueError(
                f"features has {input.features.shape[1]} channels, but this layer takes "
                f"{self.in_channels}"
            )
        out = self._convolve(input)
        return out if add_input is None else out + add_input

    def _convolve(self, input: SparseConvTensor) -> SparseConvTensor:
        if max(*self.kernel_size, *self.stride) == 1 and not any(self.padding):
            return self._row_by_row(input)
        used = self._map_for(input)
        features, weight = distinct_rows(input.features, used), self._matrices(used.window)
        out = _convolve(features, weight, self.bias, used.neighbors, used.reverse)
        return self._output(input, out, used, used.outputs)

    def _row_by_row(self, input: SparseConvTensor) -> SparseConvTensor:
        if not input.indice_dict:  # or the layer that made a map has checked them
            check_sites(input.indices, input.batch_size, input.spatial_shape)
        matrix = self.weight.reshape(self.in_channels, self.out_channels)
        return input.replace_feature(nn.functional.linear(input.features, matrix.T, self.bias))

    def _matrices(self, window: Window) -> Tensor:
        """The weight as (K, in, out)."""
        if max(*window.size, *window.stride) == 1:
            # Here spconv does not transpose its weight, and its checkpoints were trained so.
            return self.weight.reshape(1, self.in_channels, self.out_channels)
        return self.weight.reshape(self.out_channels, -1, self.in_channels).permute(1, 2, 0)


def _convolve(
    features: Tensor, weight: Tensor, bias: Tensor | None, neighbors: Tensor, reverse: Tensor
) -> Tensor:
    # As in spconv, the indices need not be where the features are.
    place = features.device
    return convolve(features, weight, bias, neighbors.to(place), reverse.to(place))


class _SubMConv(SparseConvolution):
    subm = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(
            in_channels, out_channels, *window, groups, bias, indice_key, algo, name=name
        )
        if any(size % 2 == 0 for size in self.kernel_size):
            raise ValueError(
                f"kernel_size is {kernel_size}; a submanifold kernel has a centre, so it is odd"
            )

    def _convolve(self, input: SparseConvTensor) -> SparseConvTensor:
        if max(self.kernel_size) == 1:
            return self._row_by_row(input)
        used = self._map_for(input)
        features, weight = distinct_rows(input.features, used), self._matrices(used.window)
        out = _convolve(features, weight, self.bias, used.neighbors, used.reverse)
        if used.repeats is not None:
            out = gather(out, used.repeats.places) + input.features @ weight[len(weight) // 2]
        return self._output(input, out, used, used.outputs)


class _InverseConv(SparseConvolution):
    inverse = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        indice_key: Any,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        options: dict[str, Any] = {"bias": bias, "indice_key": indice_key, "algo": algo}
        super().__init__(in_channels, out_channels, kernel_size, **options, name=name)

    def _convolve(self, input: SparseConvTensor) -> SparseConvTensor:
        if max(self.kernel_size) == 1 and self.indice_key not in input.indice_dict:
            return self._row_by_row(input)  # its partner went row by row too, and made no map
        used = self._map_for(input)
        weight = self._matrices(used.window).flip(0)
        out = _convolve(input.features, weight, self.bias, used.reverse, used.neighbors)
        if used.repeats is not None:
            out = gather(out, used.repeats.places)
        return self._output(input, out, used, used.inputs)

    def _map_for(self, input: SparseConvTensor) -> KernelMap:
        found, key = input.find_indice_pair(self.indice_key), f"indice_key {self.indice_key!r}"
        if found is None or found.is_subm:
            raise ValueError(
                "an inverse convolution undoes the SparseConv or SparseMaxPool that has its "
                f"{key}, but its input has been through none"
            )
        if list(found.window.size) != self.kernel_size:
            raise ValueError(
                f"{key} was made for kernel_size {list(found.window.size)}, but this layer has "
                f"{self.kernel_size}"
            )
        if not found.outputs.matches(input.indices, input.spatial_shape):
            raise ValueError(f"the layer that made {key} gave other sites than this input has")
        return found


class SubMConv2d(_SubMConv):
    """Like `SubMConv3d`."""

    ndim = 2


class SubMConv3d(_SubMConv):
    """A centred convolution at the input's own sites. `stride` and `padding` are ignored."""

    ndim = 3


class SparseConv2d(SparseConvolution):
    """Like `SparseConv3d`."""

    ndim = 2


class SparseConv3d(SparseConvolution):
    """A dense convolution's result, at each output whose window holds a site."""

    ndim = 3


class SparseInverseConv2d(_InverseConv):
    """Like `SparseInverseConv3d`."""

    ndim = 2


class SparseInverseConv3d(_InverseConv):
    """A transposed convolution, back to the input sites of the layer that made `indice_key`."""

    ndim = 3


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(lacks(f"conv.{name}"))
