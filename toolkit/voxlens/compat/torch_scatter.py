"""torch_scatter 2.1.2, as its CUDA kernels do it.

`scatter*` and `*_coo` take each entry's group, and combine with what `out` holds. `*_csr` take the
groups' bounds, and overwrite `out`. An empty group gives 0, and the place of its minimum or maximum
is `src.size(dim)`.
"""

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from voxlens.compat._groups import (
    Groups,
    broadcast,
    by_index,
    by_indptr,
    products_by_doubling,
    segment_numbers,
)
from voxlens.runtime import one_of
from voxlens.torch import is_transformed, working_dtype

__all__ = [
    "gather_coo",
    "gather_csr",
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
]
__version__ = "2.1.2"

_REDUCTIONS = ("sum", "add", "mean", "min", "max")


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    if one_of(reduce, "reduce", (*_REDUCTIONS, "mul")) == "mul":
        return scatter_mul(src, index, dim, out, dim_size)
    return _reduce(by_index(src, index, dim, out, dim_size), src, reduce, out)


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size)


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    return scatter(src, index, dim, out, dim_size, "mean")


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    ones = by_index(src, index, dim, out, dim_size).full(src, 1)
    index = broadcast(index.long(), src, dim)
    # In forward mode, PyTorch gives zeros for the derivative of its own product.
    if is_transformed() or unpack_dual(src).tangent is not None:
        products = products_by_doubling(ones, dim, index, src)
    else:
        products = ones.scatter_reduce(dim, index, src, "prod")
    return products if out is None else out.mul_(products)


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    return _extreme(by_index(src, index, dim, out, dim_size), src, "min", out)


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    return _extreme(by_index(src, index, dim, out, dim_size), src, "max", out)


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    groups = by_index(src, index, dim, out, dim_size)
    counts = groups.counts(src).clamp(min=1)
    deviations = src - groups.spread(groups.reduce(src, "sum") / counts)
    squares = _reduce(groups, deviations.square(), "sum", out)
    divisors = (counts - 1).clamp(min=1) if unbiased else counts
    wide = working_dtype(squares.dtype)
    variances = squares / (divisors.to(wide) + 1e-6)
    is_zero = variances == 0  # the square root's gradient would be NaN there
    return variances.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0).to(squares.dtype)


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    groups = by_index(src, index, dim, out, dim_size)
    peaks, places = _peaks(groups, src)
    terms = (src - groups.spread(peaks)).nan_to_num(-torch.inf, torch.inf, -torch.inf).exp()
    sums = groups.reduce(terms, "sum") + (0 if out is None else (out - peaks).exp())
    result = ((sums + eps).log() + peaks).masked_fill(places == src.shape[dim], 0).nan_to_num()
    return result if out is None else out.copy_(result)


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    groups = by_index(src, index, dim, None, dim_size)
    terms = (src - groups.spread(_peaks(groups, src)[0])).exp()
    return terms / groups.spread(groups.reduce(terms, "sum"))


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    groups = by_index(src, index, dim, None, dim_size)
    lowered = src - groups.spread(_peaks(groups, src)[0])
    return lowered - groups.spread((groups.reduce(lowered.exp(), "sum") + eps).log())


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    return scatter(src, index, index.ndim - 1, out, dim_size, one_of(reduce, "reduce", _REDUCTIONS))


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size)


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "mean")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return scatter_min(src, index, index.ndim - 1, out, dim_size)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return scatter_max(src, index, index.ndim - 1, out, dim_size)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    dim = index.ndim - 1
    like = src.new_empty(()).expand(*src.shape[:dim], index.shape[dim], *src.shape[dim + 1 :])
    return _written(by_index(like, index, dim, src, None).spread(src), out)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    return _written(_reduce(by_indptr(indptr), src, one_of(reduce, "reduce", _REDUCTIONS)), out)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out)


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return segment_csr(src, indptr, out, "mean")


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    values, places = _extreme(by_indptr(indptr), src, "min")
    return _written(values, out), places


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    values, places = _extreme(by_indptr(indptr), src, "max")
    return _written(values, out), places


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    dim = indptr.ndim - 1
    if out is not None:
        length = out.shape[dim]
    else:
        length = int(indptr.flatten()[-1]) if indptr.numel() else 0
    index = segment_numbers(indptr, src, length) - 1
    inside = index.clamp(0, src.shape[dim] - 1)
    values = gather_coo(src, inside)
    covered = broadcast(index == inside, values, dim)
    return _written(torch.where(covered, values, values.new_zeros(()) if out is None else out), out)


scatter_add, segment_add_coo, segment_add_csr = scatter_sum, segment_sum_coo, segment_sum_csr


def _written(values: Tensor, out: Tensor | None) -> Tensor:
    return values if out is None else out.copy_(values)


def _reduce(groups: Groups, src: Tensor, reduce: str, out: Tensor | None = None) -> Tensor:
    if reduce in ("min", "max"):
        return _extreme(groups, src, reduce, out)[0]
    floating = src.is_floating_point() or src.is_complex()
    wide = src.to(working_dtype(src.dtype)) if floating else src
    sums = groups.reduce(wide, "sum")
    if out is not None:
        sums = sums + out
    if reduce == "mean":
        counts = groups.counts(src).clamp(min=1)
        sums = sums.div(counts, rounding_mode=None if floating else groups.rounding)
    return _written(sums.to(src.dtype), out)


def _extreme(
    groups: Groups, src: Tensor, which: str, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return each group's minimum or maximum, and its position.

    The value is gathered from that position, so one entry gets all the gradient, as in the
    original.
    """
    length, scores = src.shape[groups.dim], src.detach()
    worst = -torch.inf if which == "max" else torch.inf
    if src.is_floating_point():
        scores = scores.nan_to_num(worst, torch.inf, -torch.inf)
    places = groups.reduce(scores, f"arg{which}").long()
    values = src.gather(groups.dim, places.clamp(min=0)) if length else _reduce(groups, src, "sum")
    found = places >= 0
    if out is not None:
        found = found & (values >= out if which == "max" else values <= out)
    elif src.is_floating_point():
        found = found & (values > worst if which == "max" else values < worst)
    values = torch.where(found, values, values.new_zeros(()) if out is None else out)
    return _written(values, out), places.masked_fill(~found, length)


def _peaks(groups: Groups, src: Tensor) -> tuple[Tensor, Tensor]:
    """Return the maxima, to subtract before `exp`. They cancel, so they need no gradient."""
    if not src.is_floating_point():
        raise ValueError(f"src is {src.dtype}; expected floating-point numbers")
    return _extreme(groups, src.detach(), "max")
