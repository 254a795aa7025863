"""Counting a comparison's results, and saying what to change if it has measured almost nothing."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from voxlens.analysis import ChangeScales
from voxlens.cloud import is_finite
from voxlens.jobs import Results
from voxlens.neighbors import NeighborIndex
from voxlens.runtime import users_stacklevel
from voxlens.tiles._passes import Settings

_FEW = 0.1  # of the points that take part


def count_results(
    results: Results, core: np.ndarray, after: np.ndarray, settings: Settings
) -> dict[str, int]:
    """Of one tile. Where most points have no distance, it also counts those for each cause."""
    takes_part, has_normal = is_finite(core), is_finite(results["normals"])
    masks = {
        "taking part": takes_part,
        "measured": np.isfinite(results["distance"]),
        "with uncertainty": np.isfinite(results["uncertainty"]),
        "significant": results["significant"],
    }
    if masks["measured"].sum() < takes_part.sum() / 2:
        in_plan = NeighborIndex(after[:, :2], device=settings.device)
        is_covered = in_plan.count(core[:, :2], settings.options["radius"], limit=1) > 0
        is_empty = has_normal & ~masks["measured"]
        masks["no normal"] = takes_part & ~has_normal
        masks["too deep"] = is_empty & is_covered
        masks["not covered"] = is_empty & ~is_covered
    return {"points": len(core)} | {name: int(mask.sum()) for name, mask in masks.items()}


def warn_if_little_was_measured(counts: Mapping[str, int], options: Mapping[str, Any]) -> None:
    """`counts` are the sums of `count_results` over all tiles."""
    scales = ChangeScales.of(options["radius"], options["normal_radius"], options["depth"])
    points, measured = counts["taking part"], counts["measured"]
    if not points:
        message = "no point has a distance, since all of before are withheld or noise"
    elif measured < _FEW * points:
        causes = _causes(scales)
        likeliest = max(causes, key=counts.__getitem__)
        message = (
            f"{measured:,} of {points:,} points have a distance. "
            f"{counts[likeliest]:,} have {causes[likeliest]}"
        )
    elif counts["with uncertainty"] < _FEW * measured:
        message = (
            f"{counts['with uncertainty']:,} of {measured:,} distances have an uncertainty, and "
            "only those can be significant. It takes two points of each survey in a cylinder, so "
            f"give a larger --radius (in Python, radius=) than {scales.radius:g}"
        )
    else:
        return
    warnings.warn(message, stacklevel=users_stacklevel())


def _causes(scales: ChangeScales) -> dict[str, str]:
    return {
        "no normal": f"no normal, with fewer than three earlier points within "
        f"{scales.normal_radius:g}. Give a larger --radius or --normal-radius (in Python, radius= "
        "or normal_radius=)",
        "too deep": f"later points above or below them, but none within the depth of "
        f"{scales.depth:g}. Give a larger --depth (in Python, depth=), or check that both surveys' "
        "z has the same unit and datum",
        "not covered": f"no later point within {scales.radius:g} in x and y. If the later survey "
        "covers them, give a larger --radius (in Python, radius=)",
    }
