"""The evidence for isolated points, and for statistical outliers."""

import numpy as np

from voxlens.analysis import DistanceStatistics, isolation, mean_neighbor_distances
from voxlens.cloud import upward
from voxlens.jobs._evidence import Column, Evidence, Histogram, Strong, Words
from voxlens.jobs._explain import distances_by_rank, neighbor_columns, sphere_outline
from voxlens.jobs._numbers import column, number
from voxlens.jobs._result import Result
from voxlens.neighbors import MOST_NEIGHBORS
from voxlens.runtime import counted

_EXTRA_NEIGHBORS = 3  # shown beyond those that a point needs


def explain_outlier(result: Result, point: int) -> Evidence:
    if not result.takes_part[point]:
        return _marked_by_class("an outlier")
    unit, sigmas = result.unit, result.arguments["sigmas"]
    near = result.nearest_others(point, result.arguments["k"])
    distances, statistics = result.once(_mean_distances)
    own, threshold = distances[point], statistics.threshold(sigmas)
    own_text, threshold_text, mean_text, deviation_text = column(
        [own, threshold, statistics.mean, statistics.deviation], 3, least=True
    )
    verdict, side = ("an outlier", "over") if result.values[point] else ("no outlier", "within")
    about_point: Words = [
        "is ",
        Strong(verdict),
        f": its mean distance to the nearest {counted(len(near.rows), 'point')} is ",
        Strong(own_text),
        f" {unit}, {side} the threshold of ",
        Strong(threshold_text),
        f". That is the cloud's mean, {mean_text}, and {sigmas:g} deviations of {deviation_text}.",
    ]
    marks = {"threshold": threshold, "this point": own}
    return Evidence(
        about_point,
        f"Outliers: {result.once(_describe_marked)}",
        near.rows,
        charts=[
            distances_by_rank(near, unit, {"threshold": threshold, "their mean": own}),
            Histogram(f"mean distance ({unit})", distances, marks),
        ],
        columns=neighbor_columns(near, unit),
    )


def _mean_distances(result: Result) -> tuple[np.ndarray, DistanceStatistics]:
    distances = mean_neighbor_distances(result.cloud, result.arguments["k"], device=result.device)
    return distances, DistanceStatistics.of(distances)


def explain_isolated(result: Result, point: int) -> Evidence:
    if not result.takes_part[point]:
        return _marked_by_class("isolated")
    unit, needed = result.unit, result.arguments["count"]
    radii = result.once(_grown_radii)
    radius = float(radii[point])
    others = int(result.index().count(result.points[[point]], radius)[0]) - 1

    about_point: Words = [
        "is ",
        Strong("isolated" if result.values[point] else "not isolated"),
        ": it has ",
        Strong(counted(others, "other point")),
        f" within {number(radius, 3)} {unit}, and needs {needed}.",
    ]
    if result.values[point] and others >= needed:
        about_point.append(f" {_gap_in_height(result, point, radius)}")
    about_point.append(
        f" That distance is the least radius, {result.arguments['radius']:.3g} {unit}, widened "
        "by the spacing of the points around it."
    )

    near = result.nearest_others(point, min(needed + _EXTRA_NEIGHBORS, MOST_NEIGHBORS - 1))
    higher_by = Column(f"higher by ({result.height_unit})", _rises(result, point, near.rows), 3)
    return Evidence(
        about_point,
        f"Isolated: {result.once(_describe_marked)}",
        neighbors=near.rows[:others],
        others=near.rows[others:],
        lines=sphere_outline(result.points[point], radius),
        charts=[
            distances_by_rank(near, unit, {"its radius": radius}),
            Histogram(f"radius searched ({unit})", radii, {"this point": radius}),
        ],
        columns=[*neighbor_columns(near, unit), higher_by],
    )


def _grown_radii(result: Result) -> np.ndarray:
    """Return how far each point looks for others, or NaN for one that takes no part."""
    radius, count = result.arguments["radius"], result.arguments["count"]
    radii = isolation(result.cloud, radius, count, result.device).radii
    return np.where(result.takes_part, radii, np.nan)


def _gap_in_height(result: Result, point: int, radius: float) -> str:
    """Describe the other cause of isolation: enough points are near, but far above or below."""
    rows = result.index().radius(result.points[[point]], radius)[1]
    rises = np.sort(_rises(result, point, rows[rows != point]))
    subject = "they are all"
    lowest, highest = rises[0], rises[-1]
    if len(rises) > 1 and result.arguments["count"] > 1:  # a single other point is no company
        subject = "all of them, or all but one, are"
        lowest, highest = rises[1], rises[-2]
    gap, side = (lowest, "higher") if lowest > -highest else (-highest, "lower")
    return f"But {subject} at least {number(gap, 3)} {result.height_unit} {side}."


def _rises(result: Result, point: int, rows: np.ndarray) -> np.ndarray:
    """Return how much higher than a point some others are. In a 2-D cloud all are level."""
    if result.points.shape[1] == 2:
        return np.zeros(len(rows))
    z = result.cloud.points[:, 2]
    return upward(result.cloud) * (z[rows] - z[point])


def _describe_marked(result: Result) -> str:
    said = f"{result.share(result.marked_count)}."
    if by_class := result.marked_count - int((result.values & result.takes_part).sum()):
        said += f" That includes {by_class:,} that the file classes as noise."
    return said


def _marked_by_class(verdict: str) -> Evidence:
    return Evidence(["is ", Strong(verdict), " by its class, and takes no part."])
