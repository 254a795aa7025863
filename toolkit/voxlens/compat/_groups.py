"""The ways in which torch_scatter's arguments group the entries of `src` along a dimension."""

import torch
from torch import Tensor

import voxlens.torch as vxt


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """Expand the index `src` to the shape of `other`. A 1-D index runs along `dim`."""
    leading = (1,) * (dim % other.ndim) if src.ndim == 1 else ()
    trailing = (1,) * (other.ndim - src.ndim - len(leading))
    return src.reshape(*leading, *src.shape, *trailing).expand(other.shape)


class Groups:
    """The general case: every entry has its own index, so PyTorch's operators do the work."""

    rounding = "floor"  # how a mean of integers is rounded

    def __init__(self, index: Tensor, dim: int, size: int) -> None:
        self.index, self.dim, self.size = index, dim, size

    def reduce(self, src: Tensor, how: str) -> Tensor:
        """`how` is `"sum"`, or `"argmin"` or `"argmax"`, which give -1 for an empty group."""
        if how == "sum":
            return self.full(src, 0).scatter_add_(self.dim, self.index, src)
        best = self._extreme(src, how.replace("arg", "a"), 0)
        length = src.shape[self.dim]
        places = broadcast(torch.arange(length, device=src.device), src, self.dim)
        return self._extreme(places.masked_fill(src != self.spread(best), length), "amin", -1)

    def spread(self, values: Tensor) -> Tensor:
        """Give each entry the value of its group."""
        return values.gather(self.dim, self.index)

    def counts(self, src: Tensor) -> Tensor:
        return self.reduce(torch.ones_like(src, dtype=torch.int64), "sum")

    def full(self, src: Tensor, value: int) -> Tensor:
        return src.new_full((*src.shape[: self.dim], self.size, *src.shape[self.dim + 1 :]), value)

    def _extreme(self, src: Tensor, how: str, fill: int) -> Tensor:
        out = self.full(src, fill)
        return out.scatter_reduce_(self.dim, self.index, src, how, include_self=False)


class Rows(Groups):
    """Groups of whole rows, by a 1-D `index`. These run on voxlens's kernels."""

    def reduce(self, src: Tensor, how: str) -> Tensor:
        return vxt.index_reduce(src, self.index, self.size, reduce=how, axis=self.dim)

    def spread(self, values: Tensor) -> Tensor:
        return vxt.gather(values.movedim(self.dim, 0), self.index).movedim(0, self.dim).contiguous()

    def counts(self, src: Tensor) -> Tensor:
        shape = [src.shape[dim] if dim == self.dim else 1 for dim in range(src.ndim)]
        return self.reduce(src.new_ones(shape, dtype=torch.bool), "sum")


class Segments(Groups):
    """Groups of consecutive rows. `index` is an `indptr`, whose segments need not cover `src`."""

    rounding = "trunc"

    def reduce(self, src: Tensor, how: str) -> Tensor:
        # Two more segments take what is before the first and after the last.
        indptr, length = self.index, src.shape[self.dim]
        if self.dim == 0:
            splits = torch.cat([indptr.new_zeros(1), indptr, indptr.new_full((1,), length)])
            padded = vxt.segment_reduce(src, splits, how)
        else:
            index = broadcast(segment_numbers(indptr, src, length), src, self.dim)
            padded = Groups(index, self.dim, self.size + 2).reduce(src, how)
        return padded.narrow(self.dim, 1, self.size).contiguous()

    def counts(self, src: Tensor) -> Tensor:
        counts = self.index.diff()
        return counts.reshape(*counts.shape, *[1] * (src.ndim - counts.ndim))


def segment_numbers(indptr: Tensor, src: Tensor, length: int) -> Tensor:
    """Return the segment of each of `length` positions, from 1, or 0 before the first segment."""
    leading = src.shape[: indptr.ndim - 1]
    places = torch.arange(length, device=indptr.device).expand(*leading, -1)
    bounds = indptr.expand(*leading, -1)
    return torch.searchsorted(bounds.contiguous(), places.contiguous(), right=True)


def products_by_doubling(ones: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Multiply each group's entries by a parallel prefix scan.

    It uses only plain multiplications, whose derivatives are right even where an entry is 0.
    """
    index, order = index.movedim(dim, 0).sort(dim=0, stable=True)
    running, step = src.movedim(dim, 0).gather(0, order), 1
    while step < len(index):
        earlier = torch.where(index[step:] == index[:-step], running[:-step], 1)
        running, step = torch.cat([running[:step], running[step:] * earlier]), 2 * step
    last = torch.cat([index[1:] != index[:-1], torch.ones_like(index[:1], dtype=torch.bool)])
    empty = ones.movedim(dim, 0).scatter(0, index, 0)
    return empty.scatter_add(0, index, torch.where(last, running, 0)).movedim(0, dim)


def by_index(src: Tensor, index: Tensor, dim: int, out: Tensor | None, size: int | None) -> Groups:
    """Choose the quickest kind of groups that can serve `index`."""
    if not -src.ndim <= dim < src.ndim:
        raise IndexError(f"dim is {dim}, but src has {src.ndim} dimensions")
    dim %= src.ndim
    if out is not None:
        size = out.shape[dim]
    elif size is None:
        size = int(index.max()) + 1 if index.numel() else 0
    if index.shape == (src.shape[dim],):
        return Rows(index, dim, size)
    index = broadcast(index, src, dim)
    others = [other for other in range(src.ndim) if other != dim]
    if src.numel() and all(index.stride(d) == 0 or index.shape[d] == 1 for d in others):
        return Rows(index.movedim(dim, -1)[(0,) * len(others)], dim, size)
    return Groups(index.long(), dim, size)


def by_indptr(indptr: Tensor) -> Groups:
    return Segments(indptr, indptr.ndim - 1, max(indptr.shape[-1] - 1, 0))
