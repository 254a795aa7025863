"""Pointcept's pointops. An `offset` holds where each cloud ends: it is `splits[1:]`."""

from typing import Any

import torch
from torch import Tensor

import voxlens.torch as vxt

__all__ = [
    "ball_query",
    "ball_query_and_group",
    "batch2offset",
    "farthest_point_sampling",
    "grouping",
    "interpolation",
    "knn_query",
    "knn_query_and_group",
    "offset2batch",
]

_PADDING_DISTANCE = 1e5


def knn_query(
    nsample: int,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """`(indices, distances)`, each (m, nsample), nearest first and padded with -1 and 1e5."""
    if new_xyz is None or new_offset is None:
        new_xyz, new_offset = xyz, offset
    distances, indices = vxt.knn(xyz, new_xyz, nsample, **_batches(offset, new_offset))
    return indices, distances.masked_fill_(indices < 0, _PADDING_DISTANCE)


def ball_query(
    nsample: int,
    max_radius: float,
    min_radius: float,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Like `knn_query`, between two radii. If there are too many, it takes evenly spaced ranks."""
    if not min_radius < max_radius:
        raise ValueError(f"min_radius is {min_radius}; expected less than {max_radius}")
    if new_xyz is None or new_offset is None:
        new_xyz, new_offset = xyz, offset
    batches = _splits(offset), _splits(new_offset)
    distances, indices = vxt.spaced_within(xyz, new_xyz, nsample, min_radius, max_radius, *batches)
    return indices, distances.masked_fill_(indices < 0, _PADDING_DISTANCE)


def farthest_point_sampling(xyz: Tensor, offset: Tensor, new_offset: Tensor) -> Tensor:
    """int32 indices, as many of each cloud as `new_offset` says, starting from its first point."""
    return vxt.furthest_points(xyz, _splits(new_offset).diff(), splits=_splits(offset))


def grouping(
    idx: Tensor, feat: Tensor, xyz: Tensor, new_xyz: Tensor | None = None, with_xyz: bool = False
) -> Tensor:
    """(m, nsample, c) neighbours' features, after their offsets if `with_xyz`. -1 gives zeros."""
    features = _at_least_float32(vxt.gather(feat, idx))
    if not with_xyz:
        return features
    offsets = vxt.gather(xyz, idx) - (xyz if new_xyz is None else new_xyz)[:, None]
    return torch.cat([offsets.masked_fill(idx[..., None] < 0, 0), features], dim=-1)


def interpolation(
    xyz: Tensor, new_xyz: Tensor, feat: Tensor, offset: Tensor, new_offset: Tensor, k: int = 3
) -> Tensor:
    """(m, c): `feat` at `new_xyz`, by inverse distance."""
    return vxt.interpolate(xyz, _at_least_float32(feat), new_xyz, k, **_batches(offset, new_offset))


def knn_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Tensor | None = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    nsample: int | None = None,
    with_xyz: bool = False,
) -> tuple[Tensor, Tensor]:
    """`(grouping(idx, ...), idx)`, with `idx` from `knn_query` unless it is given."""
    if idx is None:
        if nsample is None or offset is None:
            raise ValueError("without idx, nsample and offset are needed")
        idx, _ = knn_query(nsample, xyz, offset, new_xyz, new_offset)
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def ball_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Tensor | None = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    max_radio: float | None = None,
    min_radio: float = 0,
    nsample: int | None = None,
    with_xyz: bool = False,
) -> tuple[Tensor, Tensor]:
    """`(grouping(idx, ...), idx)`, with `idx` from `ball_query` unless it is given."""
    if idx is None:
        if nsample is None or offset is None or max_radio is None:
            raise ValueError("without idx, nsample, offset and max_radio are needed")
        idx, _ = ball_query(nsample, max_radio, min_radio, xyz, offset, new_xyz, new_offset)
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def offset2batch(offset: Tensor) -> Tensor:
    """Each point's cloud, as int64."""
    return torch.repeat_interleave(_splits(offset).diff().long())


def batch2offset(batch: Tensor) -> Tensor:
    """Where each cloud ends, as int32."""
    return batch.bincount().cumsum(0).int()


def _splits(offset: Tensor) -> Tensor:
    return torch.nn.functional.pad(offset.long() if offset.is_floating_point() else offset, (1, 0))


def _batches(offset: Tensor, new_offset: Tensor) -> dict[str, Any]:
    same = new_offset is offset
    return {"splits": _splits(offset), "query_splits": None if same else _splits(new_offset)}


def _at_least_float32(features: Tensor) -> Tensor:
    return features.to(vxt.working_dtype(features.dtype))
