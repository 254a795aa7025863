"""A job's parameter, from which a command's option and the dashboard's control are made."""

import enum
from dataclasses import dataclass
from typing import Any

from voxlens.cloud import PointCloud, metres_per_unit
from voxlens.runtime import MOST_ROWS, non_negative_number, positive_number, whole_number


class Kind(enum.Enum):
    """The values that a parameter may have."""

    COUNT = "a whole number, 1 or more"
    LENGTH = "a positive length in the unit of x and y"
    HEIGHT = "a positive length in the unit of z"
    POSITIVE = "a positive number"
    NON_NEGATIVE = "a number, 0 or more"


@dataclass(frozen=True)
class Parameter:
    """One argument of a job's function. Its default is the one in the function's signature.

    Attributes:
        name: the keyword of `annotate_tiles`, the command's option, and the dashboard's trait.
        kind: which values it may have.
        label: names its control in the dashboard.
        meaning: explains its option in `--help`.
        keyword: what the function calls it, if not `name`.
        most: the greatest value of a count.
        metres: the length that the function uses when it is given None.
        otherwise: what any other default stands for, if the value itself does not say.
        on_tiles: what leaving it out means to `annotate`, if not the function's default.
        starts_at: the dashboard's first value, if the function's default would show nothing useful.
        is_from_spacing: the function has no default, so the dashboard takes a round length just
            above the spacing of the points. For a job that compares, it tries cylinders.
        is_length: a `NON_NEGATIVE` number is in the unit of x and y.
    """

    name: str
    kind: Kind
    label: str
    meaning: str
    keyword: str = ""
    most: int = MOST_ROWS
    metres: float | None = None
    otherwise: str = ""
    on_tiles: str = ""
    starts_at: float | None = None
    is_from_spacing: bool = False
    is_length: bool = False

    @property
    def argument(self) -> str:
        return self.keyword or self.name

    @property
    def option(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def has_unit(self) -> bool:
        return self.is_length or self.kind in (Kind.LENGTH, Kind.HEIGHT)

    @property
    def default_in_words(self) -> str:
        """Empty where the default is an ordinary number."""
        return f"{self.metres:g} m" if self.metres else self.otherwise

    def checked(self, value: Any) -> int | float:
        if self.kind is Kind.COUNT:
            return whole_number(value, self.name, 1, self.most)
        if self.kind is Kind.NON_NEGATIVE:
            return non_negative_number(value, self.name)
        return positive_number(value, self.name)

    def length_in(self, cloud: PointCloud, value: float | None) -> float:
        """The length that was given, or else the default, in the cloud's unit."""
        if value is not None:
            return value
        assert self.metres, f"{self.name} has no default length"
        across, up = metres_per_unit(cloud)
        return self.metres / (up if self.kind is Kind.HEIGHT else across)
