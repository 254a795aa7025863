"""`Registration`: the result that users get."""

import math
from dataclasses import dataclass
from typing import Any

from voxlens.mapping._summary import Circumstances, registration_card
from voxlens.runtime import check_format_version

_PICKLE_VERSION = 2


@dataclass(frozen=True, eq=False)
class Registration:
    """What `register`, `register_global` or `Odometry.add` found.

    Attributes:
        transform: (4, 4) float64, from the source to the target.
        rmse: of the distances between partners, or 0 where there are none.
        fitness: the share of the source's points, after thinning, that have a partner. It can be
            as high for a wrong pose as for the right one.
        iterations: the steps taken.
        converged: whether the pose can be trusted: the steps came to rest, no motion is free, and
            `support` is at least 0.06.
        free_motions: how many of the six the surfaces do not hold: 3 for a plane, 1 for a corridor,
            6 without overlap. Along those, `transform` is still the guess.
        support: from 0 to 1: [how well the surfaces agree](mapping.md#the-verdict) along the motion
            that they hold least. It is 0 if a motion is free, and NaN in a pickle of release 0.2.
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move
    __slots__ = ("__dict__", "__weakref__", "_circumstances")  # which keeps the last out of vars()

    transform: Any
    rmse: float
    fitness: float
    iterations: int
    converged: bool
    free_motions: int
    support: float = math.nan

    def _repr_html_(self) -> str:
        return registration_card(self, _circumstances_of(self))

    def __getstate__(self) -> dict[str, Any]:
        circumstances = _circumstances_of(self)._asdict()
        return vars(self) | {"version": _PICKLE_VERSION, "circumstances": circumstances}

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields: dict[str, Any] = {"support": math.nan} | state
        check_format_version(int(fields.pop("version", 1)), _PICKLE_VERSION)
        noting(self, **fields.pop("circumstances", {}))
        vars(self).update(fields)


def noting(found: Registration, **circumstances: Any) -> Registration:
    """Give a new registration some fields of `Circumstances`, and return it.

    They are no fields of its own, so that they do not outlive `dataclasses.replace`.
    """
    known = _circumstances_of(found)._replace(**circumstances)
    object.__setattr__(found, "_circumstances", known)  # since the class is frozen
    return found


def _circumstances_of(found: Registration) -> Circumstances:
    return getattr(found, "_circumstances", Circumstances())
