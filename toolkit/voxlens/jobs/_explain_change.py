"""The evidence for a change: the cylinder, and each scan's points in it."""

import math
from typing import NamedTuple

import numpy as np

from voxlens.analysis import ChangeScales
from voxlens.jobs._evidence import Column, Evidence, Group, Histogram, Means, Strong, Words
from voxlens.jobs._explain import CIRCLE, distances_by_rank, neighbor_columns, sphere_outline
from voxlens.jobs._numbers import beside_limit, column
from voxlens.jobs._result import Result
from voxlens.neighbors import NeighborIndex
from voxlens.runtime import counted

_SCANS = {"before": "earlier", "after": "later"}  # as in the results' names, and in words
_NEIGHBORS_SHOWN = 8  # of a point that has no normal
_LEAST_IN_DECIMALS = 1e-5  # on a made surface, an uncertainty is mere rounding
_SLACK = 1.01  # on the sphere around a cylinder, so that rounding loses no point on its rim


class _Cylinder(NamedTuple):
    center: np.ndarray
    normal: np.ndarray
    radius: float
    depth: float

    def offsets(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how far each place is along the axis, and from it."""
        offsets = places - self.center
        along = offsets @ self.normal
        return along, np.linalg.norm(offsets - np.outer(along, self.normal), axis=1)

    def contents(self, points: np.ndarray, index: NeighborIndex, count: int) -> np.ndarray:
        """Return the `count` points that the kernel found. Its rounding decides those on a wall."""
        reach = _SLACK * math.hypot(self.radius, self.depth)
        places = points[index.radius(self.center[None].astype(points.dtype), reach)[1]]
        along, aside = self.offsets(places)
        outward = np.maximum(np.abs(along) / self.depth, aside / self.radius)
        return places[np.argsort(outward, kind="stable")[:count]]

    def ring(self, along: float) -> np.ndarray:
        across = np.linalg.svd(self.normal[None])[2][1:]
        return self.center + along * self.normal + self.radius * CIRCLE @ across

    def outline(self) -> list[np.ndarray]:
        """Return both ends, and four lines between them."""
        ends = np.array([self.ring(-self.depth), self.ring(self.depth)])
        return [*ends, *ends[:, : -1 : len(CIRCLE) // 4].swapaxes(0, 1)]


def explain_change(result: Result, point: int) -> Evidence:
    about_scan = result.once(_describe_scan)
    if not result.takes_part[point]:
        reason = ": its class marks it as noise, which takes no part."
        return Evidence(["has ", Strong("no result"), reason], about_scan)
    own = {name: values[point] for name, values in result.outputs.items()}
    scales, unit = _scales(result), result.unit
    if not np.isfinite(own["normals"]).all():
        return _without_normal(result, point, scales.normal_radius)._replace(about_scan=about_scan)

    center, normal = result.points[point].astype(np.float64), own["normals"].astype(np.float64)
    cylinder = _Cylinder(center, normal, scales.radius, scales.depth)
    assert result.later
    inside = [
        cylinder.contents(result.points, result.index(), own["count_before"]),
        cylinder.contents(result.later.points, result.later.index(), own["count_after"]),
    ]
    along, aside = zip(*map(cylinder.offsets, inside), strict=True)
    mean = along[0].mean()
    means = [mean, mean + own["distance"]]
    groups = [
        Group(name, places, cylinder.ring(level) if len(places) else None)
        for name, places, level in zip(_SCANS.values(), inside, means, strict=True)
    ]

    if own["count_after"]:
        about_point = _verdict(own, result.arguments["registration_error"], unit)
    else:
        about_point = ["has ", Strong("no result"), _why_empty(result, cylinder)]
    about_point.append(
        f" Its cylinder has a radius of {scales.radius:g} {unit} and reaches {scales.depth:g} "
        f"{unit} each way. It holds {own['count_before']:,} earlier and "
        f"{counted(own['count_after'], 'later point')}."
    )
    title = f"Means {_figure(own)} apart" if own["count_after"] else "In the cylinder"
    labels = title, f"from the axis ({unit})", f"along the normal ({unit})"
    marks = {"this point": own["distance"]} if own["count_after"] else {"no change": 0.0}
    return Evidence(
        about_point,
        about_scan,
        lines=cylinder.outline(),
        groups=groups,
        charts=[
            Means(*labels, list(_SCANS.values()), aside, along, means, own["uncertainty"]),
            Histogram(f"change ({unit})", result.values[result.sample], marks),
        ],
        columns=[
            Column("scan", list(_SCANS.values())),
            Column("points", [own[f"count_{scan}"] for scan in _SCANS]),
            Column(f"mean ({unit})", _cells(means)),
            Column(f"spread ({unit})", _cells([own[f"spread_{scan}"] for scan in _SCANS])),
        ],
    )


def _cells(lengths: list[float]) -> list[str]:
    return ["none" if cell == "nan" else cell for cell in column(lengths, 3)]


def _scales(result: Result) -> ChangeScales:
    return ChangeScales.of(*(result.arguments[name] for name in ChangeScales._fields))


def _figure(own: dict[str, np.ndarray]) -> str:
    """Return the distance and any uncertainty, with enough digits to show which is greater."""
    distance, uncertainty = float(own["distance"]), float(own["uncertainty"])
    if math.isnan(uncertainty):
        return f"{distance:+.3g}"
    if uncertainty < _LEAST_IN_DECIMALS:
        return f"{distance:+.3g} ± {uncertainty:.3g}"
    size, limit = beside_limit(abs(distance), uncertainty, is_within=not own["significant"])
    return f"{'-' if distance < 0 else '+'}{size} ± {limit}"


def _verdict(own: dict[str, np.ndarray], registration_error: float, unit: str) -> Words:
    if math.isnan(own["uncertainty"]):
        reason = "an uncertainty takes two points of each scan. Raise the radius"
    else:
        errors = (own[f"spread_{scan}"] / own[f"count_{scan}"] ** 0.5 for scan in _SCANS)
        reason = (
            f"{'more' if own['significant'] else 'no more'} than its uncertainty, 1.96 x (standard "
            f"error {math.hypot(*errors):.3g} + registration error {registration_error:g})"
        )
    return [
        "has changed by ",
        Strong(_figure(own)),
        f" {unit} along its normal, which is ",
        Strong("significant" if own["significant"] else "not significant"),
        f": {reason}.",
    ]


def _why_empty(result: Result, cylinder: _Cylinder) -> str:
    assert result.later
    points, unit = result.later.points, result.unit
    (nearest,) = result.later.index().knn(cylinder.center[None].astype(points.dtype), 1)[1]
    (along,), (aside,) = cylinder.offsets(points[nearest])
    is_near, is_shallow = aside <= cylinder.radius, abs(along) <= cylinder.depth
    if is_near and not is_shallow:
        remedy = "Raise the depth."
    else:
        short = "the radius" if is_shallow else "the radius and the depth"
        remedy = f"Raise {short}, unless the later scan does not cover this place."
    along, _ = beside_limit(abs(along), cylinder.depth, is_within=is_shallow)
    aside, _ = beside_limit(aside, cylinder.radius, is_within=is_near)
    return (
        f": no later point is in its cylinder. The nearest is {along} {unit} along the "
        f"normal and {aside} {unit} from the axis. {remedy}"
    )


def _without_normal(result: Result, point: int, radius: float) -> Evidence:
    count = int(result.index().count(result.points[[point]], radius)[0])
    near, unit = result.nearest(point, _NEIGHBORS_SHOWN), result.unit
    reason = (
        f": it has no normal to measure along. That takes three distinct earlier points within "
        f"{radius:g} {unit}, and it has {counted(count, 'point')} there, itself included. Raise "
        "the normal's radius."
    )
    return Evidence(
        ["has ", Strong("no result"), reason],
        neighbors=near.rows[:count],
        others=near.rows[count:],
        spokes=False,
        lines=sphere_outline(result.points[point], radius),
        charts=[distances_by_rank(near, unit, {"normal's radius": radius})],
        columns=neighbor_columns(near, unit),
    )


def _describe_scan(result: Result) -> str:
    has_result = np.isfinite(result.values)
    if not has_result.any():
        return "No point has a result."
    changes = result.values[result.outputs["significant"]]
    said = f"In the whole scan, the change is significant at {result.share(len(changes))}"
    sides = [
        f"{len(side):,} by a median of {np.median(side):+.3g} {result.unit}"
        for side in (changes[changes > 0], changes[changes < 0])
        if len(side)
    ]
    said += f": {', and '.join(sides)}." if sides else "."
    if lacking := result.finite_count - int(has_result.sum()):
        said += f" No result: {result.share(lacking)}."
    before, after = (np.median(result.outputs[f"count_{scan}"][has_result]) for scan in _SCANS)
    return f"{said} The median cylinder holds {before:,.0f} earlier and {after:,.0f} later points."
