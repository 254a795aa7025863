"""Choosing the rows that stand for a large cloud."""

import numpy as np


def sample_rows(count: int, most: int) -> np.ndarray:
    """Return at most `most` rows in ascending order. Every call gives the same ones.

    One row is taken at random from each of `most` equal stretches, because taking every n-th row
    would draw stripes on a scanner's lines.
    """
    if count <= most:
        return np.arange(count)
    edges = np.arange(most + 1) * count // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])
