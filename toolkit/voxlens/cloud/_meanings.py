"""What each attribute means: the one table that downsampling, writers and plots all ask."""

import enum
from fnmatch import fnmatchcase

import numpy as np


class Meaning(enum.Enum):
    MEASUREMENT = "measurement"
    DIRECTION = "direction"
    LABEL = "label"
    IDENTIFIER = "identifier"

    @property
    def reduction(self) -> str:
        """How the values in a voxel become one."""
        return "mean" if self in (Meaning.MEASUREMENT, Meaning.DIRECTION) else "mode"


# The first row with a pattern that matches the name, in lower case, decides.
NAMES = {
    Meaning.LABEL: "*class* *label*",
    Meaning.DIRECTION: "normals",
    Meaning.MEASUREMENT: "colors red green blue nir intensity scan_angle* scanangle*",
}


def meaning_of(name: str, values: np.ndarray) -> Meaning:
    """By name; failing that, floats are measurements and integers are identifiers."""
    if values.dtype.kind not in "iufc":
        return Meaning.LABEL
    for meaning, patterns in NAMES.items():
        if any(fnmatchcase(name.lower(), pattern) for pattern in patterns.split()):
            return meaning
    return Meaning.MEASUREMENT if values.dtype.kind in "fc" else Meaning.IDENTIFIER
