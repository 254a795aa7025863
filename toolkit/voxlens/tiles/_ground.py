"""The pass that finds a survey's ground, in the tiles whose classes do not say where it is."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from voxlens import jobs
from voxlens.cloud import GROUND, GROUND_CLASSES, UNCLASSIFIED, Role
from voxlens.runtime import users_stacklevel
from voxlens.survey import is_ground_classified
from voxlens.tiles._options import warn_of_no_effect
from voxlens.tiles._parts import Part
from voxlens.tiles._passes import Pass, SavedValues, save_values
from voxlens.tiles._roles import CLASSES, ROLES, Census, has_role, may_change_class, relabelled
from voxlens.tiles._workspace import Workspace


class FoundGround(NamedTuple):
    """`masks` has the ground of the tiles in which it was found."""

    masks: SavedValues

    def revise(self, part: Part) -> Part:
        """In those tiles, the ground that was found replaces that of the classes."""
        is_ground = has_role(part.cloud, Role.GROUND)
        was_found = np.isin(part.tiles, list(self.masks.summaries))
        if was_found.all():
            is_ground = self.masks.of(part) > 0
        else:
            is_ground[was_found] = self.masks.of(part.take(was_found)) > 0
        return _with_ground(part, is_ground, part.cloud[CLASSES])


class GroundClasses(NamedTuple):
    """Gives class 2 to the ground that was found, for the step `ground`."""

    ground_classes: Collection[int] | None
    reclassify: bool

    def revise(self, part: Part) -> Part:
        """The new classes then say what is ground: water is, and a roof of class 6 is not."""
        classes = part.cloud[CLASSES].copy()
        may_change = may_change_class(part.cloud, self.reclassify)
        classes[may_change & (classes == GROUND)] = UNCLASSIFIED
        classes[may_change & has_role(part.cloud, Role.GROUND)] = GROUND
        is_ground = np.isin(classes, (GROUND, *(self.ground_classes or GROUND_CLASSES)))
        return _with_ground(part, is_ground & has_role(part.cloud, Role.USABLE), classes)


def find_ground(work: Workspace, current: Pass, numbers: Iterable[int]) -> FoundGround:
    return FoundGround(save_values(work, "finding the ground", current, jobs.GROUND, numbers))


def all_tiles(censuses: list[Census]) -> set[int]:
    """For finding the ground everywhere. Refuses a survey that can have none."""
    if not Census.joined(censuses).has(Role.CANDIDATE):
        raise ValueError(
            "there is no ground: no point is a finite last return that is not withheld or noise"
        )
    return set(range(len(censuses)))


def tiles_without_ground(
    censuses: list[Census], ground_classes: Collection[int] | None, options: Mapping[str, Any]
) -> set[int]:
    """The tiles that have only classes 0 and 1; or all, if none has its ground classified."""
    if not is_ground_classified(Role(Census.joined(censuses).roles)):
        if ground_classes:
            listed = " or ".join(map(str, ground_classes))
            message = f"no point has class {listed}, so the ground is found"
            warnings.warn(message, stacklevel=users_stacklevel())
        return all_tiles(censuses)
    numbers = {
        number
        for number, census in enumerate(censuses)
        if census.has(Role.CANDIDATE) and not census.has(Role.CLASSIFIED | Role.GROUND)
    }
    given = [parameter.name for parameter in jobs.GROUND.parameters if parameter.name in options]
    if given and not numbers:
        reason = "the tiles have their ground classified; annotate's step ground finds it anew"
        warn_of_no_effect(given[0], reason)
    return numbers


def _with_ground(part: Part, is_ground: np.ndarray, classes: np.ndarray) -> Part:
    others = part.cloud[ROLES] & ~np.uint8(Role.GROUND)
    return relabelled(part, np.where(is_ground, others | np.uint8(Role.GROUND), others), classes)
