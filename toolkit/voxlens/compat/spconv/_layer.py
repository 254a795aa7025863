"""What convolution and pooling share: a window, and a map that is kept under an `indice_key`."""

from typing import Any

import numpy as np
from torch import Tensor

from voxlens.compat.spconv._lacking import lacks
from voxlens.compat.spconv._maps import KernelMap, Placement, make_map
from voxlens.compat.spconv.core import SparseConvTensor
from voxlens.compat.spconv.modules import SparseModule
from voxlens.runtime import whole_number
from voxlens.torch import gather
from voxlens.voxels import Window


class WindowLayer(SparseModule):
    ndim: int
    subm = False

    def __init__(
        self,
        kernel_size: Any,
        stride: Any,
        padding: Any,
        dilation: Any,
        indice_key: Any,
        name: str | None,
    ) -> None:
        super().__init__(name)
        if not hasattr(self, "ndim"):
            raise NotImplementedError(lacks(f"{type(self).__name__} but its 2d and 3d subclasses"))
        self.kernel_size = self._by_axis(kernel_size, "kernel_size", 1)
        self.stride = self._by_axis(stride, "stride", 1)
        self.padding = self._by_axis(padding, "padding", 0)
        self.dilation = self._by_axis(dilation, "dilation", 1)
        self.indice_key = indice_key

    def _by_axis(self, value: Any, name: str, least: int) -> list[int]:
        values = [value] * self.ndim if np.ndim(value) == 0 else value
        if len(values) != self.ndim:
            raise ValueError(f"{name} is {value!r}; expected one integer, or {self.ndim}")
        return [whole_number(each, name, least) for each in values]

    def extra_repr(self) -> str:
        names = "kernel_size", "stride", "padding", "dilation", "indice_key"
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)

    def _check_input(self, input: SparseConvTensor) -> None:
        if not isinstance(input, SparseConvTensor):
            raise TypeError(f"input is a {type(input).__name__}; expected a SparseConvTensor")
        if len(input.spatial_shape) != self.ndim:
            raise ValueError(
                f"{type(self).__name__} takes {self.ndim} dimensions, but spatial_shape is "
                f"{list(input.spatial_shape)}"
            )
        input.check_rows()

    def _map_for(self, input: SparseConvTensor) -> KernelMap:
        """The map that the input has under this layer's key, or a new one."""
        if self.subm:
            window = Window.centered(self.kernel_size, self.dilation)
        else:
            window = Window(
                *map(tuple, (self.kernel_size, self.stride, self.padding, self.dilation))
            )
        found = input.find_indice_pair(self.indice_key)
        if found is None:
            return make_map(input.indices, input.batch_size, input.spatial_shape, window, self.subm)
        if (found.window, found.is_subm) != (window, self.subm):
            theirs, own = _described(found.window, found.is_subm), _described(window, self.subm)
            raise ValueError(
                f"indice_key {self.indice_key!r} was made for {theirs}, but this layer has {own}. "
                "Give it a key of its own"
            )
        if not found.inputs.matches(input.indices, input.spatial_shape):
            raise ValueError(
                f"indice_key {self.indice_key!r} was made for other sites than this layer's input "
                "has. Give the layer a key of its own"
            )
        return found

    def _output(
        self, input: SparseConvTensor, features: Tensor, used: KernelMap, sites: Placement
    ) -> SparseConvTensor:
        out = input.replace_feature(features)
        out.indices, out.spatial_shape = sites.indices, list(sites.spatial_shape)
        out.indice_dict = dict(input.indice_dict)
        if self.indice_key is not None:
            out.indice_dict[self.indice_key] = used
        return out


def distinct_rows(features: Tensor, used: KernelMap) -> Tensor:
    """The features of the inputs that the map numbers."""
    return features if used.repeats is None else gather(features, used.repeats.firsts)


def _described(window: Window, is_subm: bool) -> str:
    kernel = f"kernel of size {list(window.size)} and dilation {list(window.dilation)}"
    if is_subm:
        return f"a submanifold {kernel}"
    return f"a {kernel}, with stride {list(window.stride)} and padding {list(window.padding)}"
