"""The rule by which a depth image changes voxels, in float64. Lengths are in voxels."""

import numpy as np
import scipy.ndimage

from caching import cached_by_value
from scenes import pixel_rays
from volume.support import DIRECT, LAST_STEP, ROUGH, VAGUE, ZERO_STEP, Voxels

GRAZING_COSINE, ROUGH_PER_DIRECT = 0.4, 16


@cached_by_value
def fused(keys, frames, truncation):
    """The voxels of some blocks. Each frame is the middle arguments of `after_frame`."""
    counters = np.zeros((5, len(keys), 512), int)
    voxels = Voxels(keys, *counters, np.full((len(keys), 512, 3), np.nan))
    for frame in frames:
        voxels = after_frame(voxels, *frame, truncation)
    return voxels


def projected(points, intrinsics, pose, shape):
    """Each point's depth, its nearest pixel's (row, column), and whether that is in the image."""
    x, y, z = np.moveaxis((points - pose[:3, 3]) @ pose[:3, :3] @ np.transpose(intrinsics), -1, 0)
    with np.errstate(divide="ignore"):
        row, column = np.floor(y / z + 0.5), np.floor(x / z + 0.5)
    in_view = (z > 0) & (row >= 0) & (row < shape[0]) & (column >= 0) & (column < shape[1])
    return z, tuple(np.where(in_view, each, 0).astype(int) for each in (row, column)), in_view


def _slopes(values, axis, jump):
    """The lesser of the differences to the two neighbours, or 0 if their signs differ."""

    def either(own, other):
        return np.where(np.isnan(own) | (abs(own) > jump) & (abs(other) <= jump), other, own)

    differences = np.diff(values, axis=axis, prepend=np.nan, append=np.nan)
    before, after = np.delete(differences, -1, axis), np.delete(differences, 0, axis)
    before, after = either(before, after), either(after, before)
    return np.where(before * after > 0, np.where(abs(before) < abs(after), before, after), 0)


def pixel_planes(depth, intrinsics, pose, truncation):
    """For each pixel, the n for which n . (point - camera) = 1 on its plane."""
    inverse, rays = 1 / depth, pixel_rays(pose, intrinsics, depth.shape)
    per_column, per_row, _ = (pose[:3, :3] @ np.linalg.inv(intrinsics)).T
    directions = np.stack(np.broadcast_arrays(per_column, per_row, rays), axis=-2)
    jump = truncation * inverse**2
    values = np.stack([_slopes(inverse, 1, jump), _slopes(inverse, 0, jump), inverse], axis=-1)
    return (np.linalg.inv(directions) @ values[..., None])[..., 0]


def after_frame(old, reached, depth, color, intrinsics, pose, truncation):
    """`reached` marks the blocks to update. Means are not rounded, and counts never stop."""
    z, pixel, in_view = projected(old.centres, intrinsics, pose, depth.shape)
    planes = pixel_planes(depth, intrinsics, pose, truncation)[pixel]
    share = (planes * (old.centres - pose[:3, 3])).sum(-1)
    length = np.linalg.norm(planes, axis=-1)
    distance = np.nan_to_num((1 - share) / length)
    nearest = scipy.ndimage.minimum_filter(np.nan_to_num(depth, nan=np.inf), 3, mode="nearest")
    may_be_inside = (depth - nearest > truncation)[pixel] & (distance >= truncation)
    seen = reached[:, None] & in_view & (share > 0) & (z - z / share <= truncation) & ~may_be_inside

    step = np.clip(np.floor(distance / truncation * ZERO_STEP + 8192), 0, LAST_STEP)
    is_near = step < LAST_STEP
    is_rough = share < length * z * GRAZING_COSINE
    rank = np.where(is_near, np.where(is_rough, ROUGH, DIRECT), VAGUE)
    is_vote = (np.minimum(old.steps, step) < 8192) & (abs(old.steps - step) > 4096)
    counts = seen & (is_vote | (rank >= old.ranks))
    has_rough = np.minimum(rank, old.ranks) == ROUGH
    outranking = np.where(has_rough, old.samples // ROUGH_PER_DIRECT, 0)
    samples = np.where(is_vote, old.weights, np.where(rank > old.ranks, outranking, old.samples))
    lesser_share = np.where(seen & has_rough, 1 / (ROUGH_PER_DIRECT * samples + 1), 0)
    step_share = np.where(counts, 1 / (samples + 1), lesser_share)

    colors, color_counts = old.colors.copy(), old.color_counts
    if color is not None:
        tinted = seen & is_near & (counts | (color_counts == 0))
        earlier = np.minimum(np.where(counts, samples, 0), color_counts)[..., None]
        means = (np.nan_to_num(colors) * earlier + color[pixel]) / (earlier + 1)
        colors[tinted], color_counts = means[tinted], color_counts + tinted
    return Voxels(
        old.keys,
        old.steps + (step - old.steps) * step_share,
        np.where(counts, np.maximum(old.ranks, rank), old.ranks),
        np.where(counts, samples + 1, old.samples),
        old.weights + seen,
        color_counts,
        colors,
    )
