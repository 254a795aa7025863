"""Checking the options of the calls over tiles, before any tile is read."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from voxlens.cloud import NOISE
from voxlens.jobs import OUTLIERS, Job, parameters_of
from voxlens.runtime import (
    choose_device,
    counted,
    non_negative_number,
    users_stacklevel,
    whole_number,
)


def checked_options(
    given: Mapping[str, Any], offered: Collection[Job], used: Iterable[Job]
) -> dict[str, Any]:
    """The options that are not None and belong to a job in use, sorted by name."""
    known, in_use, options = parameters_of(offered), parameters_of(used), {}
    for name, value in sorted(given.items()):
        if name not in known:
            raise TypeError(
                f"there is no option {name!r}; the jobs' options are {', '.join(known)}"
            )
        if value is None:
            continue
        checked = in_use.get(name, known[name]).checked(value)
        if name in in_use:
            options[name] = checked
        else:
            warn_of_no_effect(name, _why_unused(name, offered))
    return options


def _why_unused(name: str, jobs: Iterable[Job]) -> str:
    if name in parameters_of([OUTLIERS]):
        return "statistical outliers need both the step outliers and --sigmas"
    owners = " or ".join(job.name for job in jobs if name in parameters_of([job]))
    return f"this run does not use {owners}"


def checked_ground_classes(classes: Any, are_used: bool) -> tuple[int, ...] | None:
    if classes is None:
        return None
    numbers = {
        whole_number(c, "each of ground_classes", 0, 255) for c in np.ravel(classes).tolist()
    }
    if not numbers or numbers.intersection(NOISE):
        raise ValueError(
            f"ground_classes is {classes!r}; expected classes other than 7 and 18, such as [2, 9]"
        )
    if not are_used:
        warn_of_no_effect("ground_classes", "no ground is needed")
    return tuple(sorted(numbers))


def check_resume_or_overwrite(resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise ValueError("resume and overwrite are both set; expected at most one of them")


def checked_buffer(buffer: Any) -> float | None:
    return None if buffer is None else non_negative_number(buffer, "buffer")


def device_name(device: Any) -> str | None:
    """Each worker looks the name up on its own machine."""
    return device if isinstance(device, str | None) else choose_device(device).name


def warn_of_no_effect(name: str, reason: str) -> None:
    option = name.replace("_", "-")
    message = f"--{option} has no effect (in Python, {name}=), since {reason}"
    warnings.warn(message, stacklevel=users_stacklevel())


def warn_of_missing_results(job: Job, options: Mapping[str, Any], points: int) -> None:
    if points and job.if_missing:
        subject = f"{counted(points, 'point')} {'has' if points == 1 else 'have'}"
        message = f"{subject} {job.if_missing(**job.arguments(options))}"
        warnings.warn(message, stacklevel=users_stacklevel())
