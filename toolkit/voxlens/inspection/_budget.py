"""Which points to draw: one budget for all clouds, spent where the camera looks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voxlens.display import sample_rows

_SAMPLED = 20_000  # the priorities from which a threshold is first estimated


class Sight(NamedTuple):
    """The points of one cloud to draw.

    Attributes:
        rows: ascending. A few are out of view, so that a turn does not show a void, and some of
            those may not be finite.
        drawn: how many of them are in view.
        in_view: how many of the cloud's points are in view.
        reach: all points in view are drawn up to this depth, and only a sample beyond it.
    """

    rows: np.ndarray
    drawn: int
    in_view: int
    reach: float


def spend(priorities: Sequence[np.ndarray], most: int, backdrop: int) -> list[Sight]:
    """Choose by `Viewpoint.priorities`: up to `most` points in view, and `backdrop` out of it."""
    in_view = [int(np.count_nonzero(each < np.inf)) for each in priorities]
    quotas = _fair_shares(in_view, most)
    backdrops = _fair_shares([len(each) for each in priorities], backdrop)
    return [_sight(*each) for each in zip(priorities, in_view, quotas, backdrops, strict=True)]


def _fair_shares(wanted: Sequence[int], total: int) -> list[int]:
    """Share equally, and pass on what a small cloud leaves. So a large one cannot crowd it out."""
    shares = [0] * len(wanted)
    for served, which in enumerate(np.argsort(wanted, kind="stable")):
        shares[which] = min(wanted[which], total // (len(wanted) - served))
        total -= shares[which]
    return shares


def _sight(priorities: np.ndarray, in_view: int, quota: int, backdrop: int) -> Sight:
    threshold = math.inf if in_view <= quota else _ranked(priorities, quota)
    chosen = priorities < threshold
    drawn = int(np.count_nonzero(chosen))
    if backdrop:
        rows = sample_rows(len(priorities), backdrop)
        chosen[rows[priorities[rows] == np.inf]] = True
    return Sight(np.flatnonzero(chosen), drawn, in_view, math.sqrt(threshold))


def _ranked(values: np.ndarray, rank: int) -> float:
    """Return the value that has `rank` below it. A sample spares most of them the partition."""
    sample = np.sort(values[sample_rows(len(values), _SAMPLED)])
    place = int(1.2 * rank * len(sample) / len(values)) + 30
    low = values[np.flatnonzero(values < sample[place])] if place < len(sample) else values
    return float(np.partition(low if len(low) > rank else values, rank)[rank])
