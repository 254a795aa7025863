"""What each attribute means: the one table that downsampling, writers and plots all ask."""

import enum
import functools
import re
from fnmatch import fnmatchcase

import numpy as np


class Meaning(enum.Enum):
    PART = "part of a whole"
    LABEL = "label"
    IDENTIFIER = "identifier"
    DIRECTION = "direction"
    MEASUREMENT = "measurement"

    @property
    def reduction(self) -> str:
        """How the values in a voxel become one."""
        if self is Meaning.PART:
            return "first"
        return "mode" if self in (Meaning.LABEL, Meaning.IDENTIFIER) else "mean"


# A name gets the first meaning that has a pattern for its last words, whatever their case and
# separators. An identifier's word may be anywhere in the name. docs/attributes.md has this table.
NAMES = {
    Meaning.PART: (
        "return_number return_num number_of_returns num_returns gps_time scan_direction_flag "
        "edge_of_flight_line scanner_channel scan_channel wavepacket_* return_point_wave*_location "
        "x_t y_t z_t rot_[0-9]* column_[0-9]*"
    ),
    Meaning.LABEL: "*class* *label* synthetic key_point withheld overlap user_data significant",
    Meaning.IDENTIFIER: "*instance* *segment* ring id ids",
    Meaning.DIRECTION: "normals",
    Meaning.MEASUREMENT: (
        "colors red green blue nir near_ir infrared intensity reflectivity reflectance amplitude "
        "range ambient signal scan_angle* count_before count_after"
    ),
}

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
# Readers put names in lower case, so `treeID` arrives as `treeid`. These words merely end in "id".
_NOT_AN_ID = re.compile(
    r"(mid|void|acid|arid|.*(centroid|medoid|geoid|ellipsoid|spheroid|cuboid|sigmoid|grid|valid"
    r"|solid|fluid|liquid|humid|turbid|rigid|rapid|hybrid|pyramid|euclid|resid))"
)
# The dashboard puts the first before a name that is taken, and CloudCompare the second before all.
_PREFIXES = re.compile(r"^((computed|scalar)[\s_]+)+")


def plain_name(name: str) -> str:
    """A name in lower case, without the prefixes that programs add to it."""
    return _PREFIXES.sub("", name.lower())


def meaning_of(name: str, values: np.ndarray) -> Meaning:
    """The name decides. Failing that, floats are measurements and integers are identifiers."""
    named = named_meaning(name)
    if values.dtype.kind not in "iufc" and named is not Meaning.PART:
        return Meaning.LABEL
    by_dtype = Meaning.MEASUREMENT if values.dtype.kind in "fc" else Meaning.IDENTIFIER
    # Complex numbers have no order, which the mode needs for its ties.
    return by_dtype if named is None or values.dtype.kind == "c" else named


@functools.lru_cache(maxsize=1024)
def named_meaning(name: str) -> Meaning | None:
    """What the name alone says, or None if the table does not have it."""
    words = [word.lower() for word in _WORD.findall(name)]
    endings = ["".join(words[start:]) for start in range(len(words))]
    words += ["id" for word in words if word.endswith("id") and not _NOT_AN_ID.fullmatch(word)]
    for meaning, patterns in NAMES.items():
        for part in endings + words if meaning is Meaning.IDENTIFIER else endings:
            if any(fnmatchcase(part, pattern) for pattern in patterns.replace("_", "").split()):
                return meaning
    return None
