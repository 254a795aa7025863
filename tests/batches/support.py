"""Ragged batches, and what a loop over their clouds gives."""

import itertools

import numpy as np

# Empty clouds at both ends and between, and sizes around a leaf's, a packet's and a node's.
SIZES = [0, 700, 1, 0, 0, 8, 9, 31, 33, 64, 65, 513, 2, 0]


def splits_of(sizes):
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def ragged(rng, sizes=SIZES, dtype=np.float32, dims=3, ties=False):
    """Clouds that lie in one another, so that a leak between them shows. Some rows are NaN."""
    points = rng.random((sum(sizes), dims))
    points = (np.round(points * 6) / 6 if ties else points).astype(dtype)
    points[rng.random(len(points)) < 0.02] = np.nan
    return points, splits_of(sizes)


def clouds(array, splits):
    return [array[start:stop] for start, stop in itertools.pairwise(splits)]


def joined_indices(parts, starts):
    shifted = (np.where(part < 0, -1, part + at) for part, at in zip(parts, starts, strict=False))
    return np.concatenate(list(shifted)).astype(np.int32)
