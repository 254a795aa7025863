"""Telling labels from measurements, and listing the labels that there are."""

from typing import NamedTuple

import numpy as np

from voxlens.cloud import Meaning, named_meaning, plain_name
from voxlens.display import painted, sample_rows
from voxlens.jobs import JOBS, Layer

NO_LABEL = -1  # what `cluster` gives noise, and `planes` the points that are on none
_SAMPLED = 20_000
_WIDEST_COUNTED = 1 << 22
_FEW = 32
# The dashboard shows it only within the change, but a file has it as an attribute of its own.
_SIGNIFICANT = Layer("significant", "significant", mask_names=("not significant", "significant"))


class Census(NamedTuple):
    """The distinct values of an array in ascending order, and how many rows have each."""

    kinds: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Census":
        """Count integers of a narrow range. Sort other values only if they are of many kinds."""
        if values.dtype.kind in "iu" and len(values):
            low, high = int(values.min()), int(values.max())
            if high - low < _WIDEST_COUNTED and high < 2**63:
                counts = np.bincount(np.subtract(values, low, dtype=np.intp, casting="unsafe"))
                present = np.flatnonzero(counts)
                return cls((present + low).astype(values.dtype), counts[present])
        kinds = np.unique(values[sample_rows(len(values), _SAMPLED)])
        if len(values) > _SAMPLED and len(kinds) <= _FEW:
            places = np.searchsorted(kinds[:-1], values)
            if (kinds[places] == values).all():
                return cls(kinds, np.bincount(places))
        return cls(*np.unique(values, return_counts=True))

    def colors_of(self, values: np.ndarray, colors: np.ndarray) -> np.ndarray:
        """Give each value its kind's row of `colors`."""
        if values.dtype.kind in "iu" and len(values):
            low, high = int(self.kinds[0]), int(self.kinds[-1])
            if high - low < _WIDEST_COUNTED and high < 2**63:
                table = np.zeros((high - low + 1, 3), np.uint8)
                table[self.kinds.astype(np.intp) - low] = colors
                return painted(values, lambda some: table.take(some.astype(np.intp) - low, axis=0))
        return painted(values, lambda some: colors.take(self.kinds.searchsorted(some), axis=0))

    def commonest(self, most: int) -> np.ndarray:
        """Return the places of the commonest kinds, in ascending order."""
        return np.sort(np.argsort(-self.counts, kind="stable")[:most])


def layer_saved_as(name: str) -> Layer | None:
    """Return the dashboard's layer whose result a download holds under this name."""
    layers = [_SIGNIFICANT, *(layer for job in JOBS.values() for layer in job.shown_layers)]
    return next((layer for layer in layers if plain_name(layer.writes) == plain_name(name)), None)


def is_named_as_label(name: str) -> bool | None:
    """Return whether the name is a label's or an identifier's, or None if it says nothing."""
    if layer := layer_saved_as(name):
        return layer.is_cluster or layer.mask_names != Layer.mask_names
    meaning = named_meaning(name)
    return None if meaning is None else meaning in (Meaning.LABEL, Meaning.IDENTIFIER)


def as_integers(values: np.ndarray) -> np.ndarray | None:
    """Return numbers as integers, or None if any is not whole. Many files store only floats."""
    if values.dtype.kind in "iu":
        return values
    for dtype in (np.int32, np.int64):
        with np.errstate(invalid="ignore"):
            integers = values.astype(dtype)
        if (integers == values).all():
            return integers
    return None


def look_like_labels(values: np.ndarray, census: Census) -> bool:
    """Judge integers whose name says nothing: are they labels, or counts and intensities?"""
    kinds, counts = census
    if not len(kinds) or kinds[0] < NO_LABEL:
        return False
    if kinds[0] == NO_LABEL or len(kinds) <= 2:
        return True
    span = int(kinds[-1]) - int(kinds[0]) + 1
    if kinds[0] > 0 or len(kinds) < span:
        # The codes of classes are few and far apart, or else bytes.
        if values.dtype == np.uint8:
            return len(kinds) <= _FEW
        return len(kinds) <= 0.6 * span and span <= _FEW
    # What is left uses every number from 0 up, as clusters do and as a measurement may.
    if len(kinds) > _FEW and (values.dtype.kind == "u" or counts.max() == 1):
        return False
    return _are_numbered_in_order(values, counts) or not _is_a_distribution(counts)


def _are_numbered_in_order(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the numbers were given out from the largest group down, or by first appearance."""
    greatest_so_far = np.maximum.accumulate(values[:_SAMPLED])
    by_appearance = values[0] == 0 and (np.diff(greatest_so_far) <= 1).all()
    return bool(by_appearance or (np.diff(counts) <= 0).all())


def _is_a_distribution(counts: np.ndarray) -> bool:
    """Whether a histogram is smooth and has a tail. Labels' sizes are ragged, or all alike."""
    is_smooth = np.abs(np.diff(counts)).sum() < 0.6 * counts.sum()
    return bool(is_smooth and np.percentile(counts, 10) < 0.1 * counts.max())
