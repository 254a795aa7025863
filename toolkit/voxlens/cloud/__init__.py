"""Points with their attributes, what each attribute means, and coordinate systems."""

from voxlens.cloud._bounds import Bounds, is_finite
from voxlens.cloud._cloud import PointCloud, check_pickle_version
from voxlens.cloud._crs import (
    UNKNOWN_UNIT,
    axis_units,
    crs_name,
    length_unit,
    metres_per_unit,
    warn_of_units,
)
from voxlens.cloud._meanings import Meaning, meaning_of
from voxlens.cloud._missing import (
    is_missing,
    is_withheld,
    no_data_of,
    warn_of_withheld,
    without_withheld,
)
from voxlens.cloud._schema import (
    agreeing,
    attribute_differences,
    checked_cloud,
    common_schema,
    concatenate,
    concatenated,
    schema_of,
)

__all__ = [
    "UNKNOWN_UNIT",
    "Bounds",
    "Meaning",
    "PointCloud",
    "agreeing",
    "attribute_differences",
    "axis_units",
    "check_pickle_version",
    "checked_cloud",
    "common_schema",
    "concatenate",
    "concatenated",
    "crs_name",
    "is_finite",
    "is_missing",
    "is_withheld",
    "length_unit",
    "meaning_of",
    "metres_per_unit",
    "no_data_of",
    "schema_of",
    "warn_of_units",
    "warn_of_withheld",
    "without_withheld",
]
