"""Points with their attributes, what each attribute means, and coordinate systems."""

from voxlens.cloud._bounds import Bounds, is_finite
from voxlens.cloud._cloud import PointCloud, check_pickle_version
from voxlens.cloud._crs import crs_name, horizontal_crs, parsed_crs, same_crs, same_horizontal_crs
from voxlens.cloud._intensities import on_other_scales, on_scale_of
from voxlens.cloud._meanings import Meaning, meaning_of
from voxlens.cloud._missing import (
    is_missing,
    is_withheld,
    no_data_of,
    warn_of_withheld,
    without_withheld,
)
from voxlens.cloud._motions import poses_in
from voxlens.cloud._names import spellings
from voxlens.cloud._scanners import scanner_positions
from voxlens.cloud._schema import (
    agreeing,
    attribute_differences,
    checked_cloud,
    common_schema,
    concatenate,
    concatenated,
    schema_of,
    widened,
)
from voxlens.cloud._units import (
    UNKNOWN_UNIT,
    Frame,
    axis_units,
    check_one_unit,
    check_same_place,
    check_units,
    in_degrees,
    length_unit,
    metres_per_unit,
    z_scale,
)

__all__ = [
    "UNKNOWN_UNIT",
    "Bounds",
    "Frame",
    "Meaning",
    "PointCloud",
    "agreeing",
    "attribute_differences",
    "axis_units",
    "check_one_unit",
    "check_pickle_version",
    "check_same_place",
    "check_units",
    "checked_cloud",
    "common_schema",
    "concatenate",
    "concatenated",
    "crs_name",
    "horizontal_crs",
    "in_degrees",
    "is_finite",
    "is_missing",
    "is_withheld",
    "length_unit",
    "meaning_of",
    "metres_per_unit",
    "no_data_of",
    "on_other_scales",
    "on_scale_of",
    "parsed_crs",
    "poses_in",
    "same_crs",
    "same_horizontal_crs",
    "scanner_positions",
    "schema_of",
    "spellings",
    "warn_of_withheld",
    "widened",
    "without_withheld",
    "z_scale",
]
