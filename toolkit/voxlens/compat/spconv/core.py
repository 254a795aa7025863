"""The sparse tensor."""

import copy
import enum
import math
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from voxlens.compat.spconv._lacking import lacks, refuse_options
from voxlens.compat.spconv._maps import KernelMap, distinct_sites
from voxlens.runtime import whole_number


class ConvAlgo(enum.Enum):
    """spconv's methods. Layers accept them, and have one of their own."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


class SparseConvTensor:
    """Features, (n, C), at the sites `indices`, (n, 1 + dims): a batch index and a position."""

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Sequence[int],
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[Any, KernelMap] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: ConvAlgo | None = None,
    ) -> None:
        refuse_options(benchmark=benchmark, enable_timer=enable_timer)
        for name, given in ("features", features), ("indices", indices):
            if not isinstance(given, Tensor):
                raise TypeError(f"{name} is a {type(given).__name__}; expected a tensor")
            if given.ndim != 2:
                raise ValueError(f"{name} has shape {tuple(given.shape)}; expected two axes")
        self._features, self.indices = features, indices
        self.spatial_shape = [whole_number(int(n), "spatial_shape") for n in spatial_shape]
        self.batch_size = whole_number(batch_size, "batch_size")
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.grid, self.voxel_num, self.benchmark = grid, voxel_num, benchmark

    # spconv refuses to set `features`, so code that was written for it may set `_features`.
    @property
    def features(self) -> Tensor:
        return self._features

    @features.setter
    def features(self, features: Tensor) -> None:
        self._features = features

    @property
    def spatial_size(self) -> int:
        return math.prod(self.spatial_shape)

    @classmethod
    def from_dense(cls, x: Tensor) -> "SparseConvTensor":
        """The sites of a (B, ..., C) tensor at which any channel is not 0."""
        active = (x != 0).any(-1)
        return cls(x[active], active.nonzero().int(), x.shape[1:-1], x.shape[0])

    def dense(self, channels_first: bool = True) -> Tensor:
        """(B, C, ...), or (B, ..., C), with zeros where there is no site."""
        self.check_rows()
        firsts, _ = distinct_sites(self.indices, self.batch_size, self.spatial_shape)
        features, indices = self.features, self.indices
        if len(firsts) < len(indices):
            features, indices = features[firsts.to(features.device)], indices[firsts]
        batch, *position = indices.to(features.device, torch.int64).unbind(1)
        shape, channels = self.spatial_shape, features.shape[1]
        if channels_first:
            out = features.new_zeros((self.batch_size, channels, *shape))
            out[batch, :, *position] = features
        else:
            out = features.new_zeros((self.batch_size, *shape, channels))
            out[batch, *position] = features
        return out

    def check_rows(self) -> None:
        # The constructor cannot: a classifier keeps one row for each cloud in such a tensor.
        if self.features.ndim != 2 or self.features.shape[0] != self.indices.shape[0]:
            raise ValueError(
                f"features has shape {tuple(self.features.shape)}; expected "
                f"({self.indices.shape[0]}, C), with a row for each of the indices"
            )

    def shadow_copy(self) -> "SparseConvTensor":
        return copy.copy(self)

    def replace_feature(self, feature: Tensor) -> "SparseConvTensor":
        """A tensor of other features, which shares the sites and their neighbour maps."""
        out = self.shadow_copy()
        out.features = feature
        return out

    def select_by_index(self, valid_indices: Tensor) -> "SparseConvTensor":
        """Some of the rows, without the neighbour maps."""
        out = self.replace_feature(self.features[valid_indices])
        out.indices, out.indice_dict = self.indices[valid_indices], {}
        return out

    def find_indice_pair(self, key: Any) -> KernelMap | None:
        return self.indice_dict.get(key)

    def minus(self) -> "SparseConvTensor":
        return self.replace_feature(-self.features)

    def __add__(self, other: "SparseConvTensor | Tensor") -> "SparseConvTensor":
        if not isinstance(other, SparseConvTensor):
            return self.replace_feature(self.features + other)
        if self.indices is not other.indices and not torch.equal(self.indices, other.indices):
            raise ValueError("the two sparse tensors have other sites, or another order of them")
        return self.replace_feature(self.features + other.features)

    __radd__ = __add__

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self.features.shape}]"


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(lacks(f"core.{name}"))
