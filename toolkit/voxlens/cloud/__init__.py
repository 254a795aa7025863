"""Points with their attributes, what each attribute means, and coordinate systems."""

from voxlens.cloud._cloud import PointCloud, check_pickle_version
from voxlens.cloud._crs import UNKNOWN_UNIT, length_unit
from voxlens.cloud._meanings import Meaning, meaning_of
from voxlens.cloud._schema import checked_cloud, common_schema, concatenated, schema_of

__all__ = [
    "UNKNOWN_UNIT",
    "Meaning",
    "PointCloud",
    "check_pickle_version",
    "checked_cloud",
    "common_schema",
    "concatenated",
    "length_unit",
    "meaning_of",
    "schema_of",
]
