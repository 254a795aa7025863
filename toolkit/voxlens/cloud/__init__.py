"""Points with their attributes, what each attribute means, and coordinate systems."""

from voxlens.cloud._cloud import PointCloud
from voxlens.cloud._crs import UNKNOWN_UNIT, crs_name, length_unit, same_crs
from voxlens.cloud._meanings import Meaning, meaning_of

__all__ = [
    "UNKNOWN_UNIT",
    "Meaning",
    "PointCloud",
    "crs_name",
    "length_unit",
    "meaning_of",
    "same_crs",
]
