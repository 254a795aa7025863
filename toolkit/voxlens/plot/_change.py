"""The colours of a change: a scale about zero for what is significant, and grey for the rest."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import (
    UNKNOWN_UNIT,
    PointCloud,
    in_degrees,
    is_missing,
    length_unit,
    no_data_of,
    plain_name,
)
from voxlens.display import NO_VALUE, ScaleRequest, rgb_of, sample_rows
from voxlens.plot._coloring import Coloring, color_on_scale

# Its middle is yellow. That of coolwarm is grey, and would pass for "not significant".
CHANGE_COLORMAP = "RdYlBu_r"
NOT_SIGNIFICANT = "not significant"
_NO_RESULT_COLOR = "#2b2b2b"
_PERCENTILE = 95  # a cylinder that meets another surface gives a wild value, and it is often sure
_MOST_RANKED = 200_000


class ChangeMap(NamedTuple):
    """Signed distances, and a mask of those that are significant. `title` is for the legend."""

    title: str
    distance: np.ndarray
    significant: np.ndarray
    no_data: np.ndarray | None = None

    def colors(
        self,
        rows: Any = slice(None),
        request: ScaleRequest = ScaleRequest(),  # noqa: B008 (it is a tuple)
        colormap: str = CHANGE_COLORMAP,
    ) -> Coloring:
        distance = self.distance[rows]
        has_result = np.isfinite(distance) & ~is_missing(distance, self.no_data)
        significant = self.significant[rows] & has_result
        # If nothing is significant, the scale still says how large the distances are.
        scaled = distance[significant if significant.any() else has_result]
        request = _centered(request, scaled)
        scale = color_on_scale(scaled if len(scaled) else np.zeros(1), colormap, request)

        rgb = np.where(has_result[:, None], rgb_of(NO_VALUE), rgb_of(_NO_RESULT_COLOR))
        if significant.any():
            rgb[significant] = scale.rgb
        swatches = {NOT_SIGNIFICANT: NO_VALUE}
        if not has_result.all():
            swatches["no result"] = _NO_RESULT_COLOR
        return replace(scale, rgb=rgb, swatches=swatches)


def change_maps(cloud: PointCloud) -> dict[str, ChangeMap]:
    """Return each `distance` that has a `significant` beside it, by the attribute's name.

    The two may have a prefix, such as `computed_`, if it is the same. A download adds one for a
    later comparison, so the longest name comes first.
    """
    unit = UNKNOWN_UNIT if in_degrees(cloud) else length_unit(cloud)
    maps = {}
    for name, distance in sorted(cloud.attributes.items(), key=lambda item: -len(item[0])):
        partner = name.lower().removesuffix("distance") + "significant"
        if plain_name(name) != "distance" or partner not in cloud:
            continue
        flags = cloud[partner]
        if all(each.ndim == 1 and each.dtype.kind in "biuf" for each in (distance, flags)):
            maps[name] = ChangeMap(
                f"{name} ({unit})", distance, flags == 1, no_data_of(cloud, name)
            )
    return maps


def _centered(request: ScaleRequest, distances: np.ndarray) -> ScaleRequest:
    """Fill in what the user has not fixed: zero in the middle, and ends that leave out strays."""
    center = request.center or 0.0
    if request.limits:
        low, high = request.limits
        return ScaleRequest(request.limits, center if low < center < high else None)
    sample = distances[sample_rows(len(distances), _MOST_RANKED)].astype(np.float64)
    sizes = np.abs(sample[sample != center] - center)
    reach = float(np.percentile(sizes, _PERCENTILE, method="lower")) if len(sizes) else 1.0
    return ScaleRequest((center - reach, center + reach), center)
