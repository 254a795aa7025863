"""The evidence for the ground: the height that the filter measured, beside what it allowed."""

import numpy as np

from voxlens.cloud import is_finite, upward, z_scale
from voxlens.jobs._evidence import Column, Evidence, Histogram, Scatter, Strong, Words
from voxlens.jobs._explain import neighbor_columns
from voxlens.jobs._explain_height import GROUND_CLASSES, height_of
from voxlens.jobs._numbers import beside_limit
from voxlens.jobs._result import Neighbors, Result, blanked
from voxlens.runtime import counted, kernels
from voxlens.survey import (
    CEILING_RADIUS,
    Basis,
    GroundJudge,
    GroundSurface,
    Judgement,
    classified_ground,
)

_MOST_MEASURED = 20_000  # points whose heights are found only for a chart
_NOT_BARE = {
    kernels.DOUBTFUL_CELL: "it stands out from the land around it, and does not join it smoothly",
    kernels.OBJECT_CELL: "it stands out from the land around it",
    kernels.PIT_CELL: "it lies in a deep, narrow pit",
    kernels.ROOF_CELL: "it lies between walls, as the roof of a hall does",
    kernels.NOISE_CELL: "it lies under a smooth surface, as a false echo does",
}


def explain_ground(result: Result, point: int) -> Evidence:
    verdict: Words = ["is ", Strong("ground" if result.values[point] else "not ground")]
    about_scan = result.once(_describe_found_ground)
    if not result.takes_part[point]:
        reason = ": only a last return that is not classed as noise can be."
        return Evidence([*verdict, reason], about_scan, charts=[_heights_chart(result, point)])

    judged, unit = result.once(_judge).judge(point), result.height_unit
    about_point = [*verdict, ": ", *_reason(result, point, judged)]
    if judged.cell_state in _NOT_BARE:
        about_point.append(
            f" The lowest point of its own cell is not bare: {_NOT_BARE[judged.cell_state]}."
        )
    if judged.basis is Basis.NOTHING:
        return Evidence(about_point, about_scan, charts=[_heights_chart(result, point)])

    xy = result.cloud.points[[point, *judged.rows], :2].astype(np.float64)
    near = Neighbors(judged.rows, np.linalg.norm(xy[1:] - xy[0], axis=1))
    drop = upward(result.cloud) * judged.height * z_scale(result.cloud)
    foot = result.points[point] - drop * result.up
    above = f"above the {'plane' if judged.basis is Basis.PLANE else 'bare point'} ({unit})"
    bare_points = Scatter(
        "The bare points that decide",
        f"to the side ({result.unit})",
        above,
        x=near.distances,
        y=judged.residuals,
        levels={"allowed": float(np.copysign(judged.allowance, judged.height))},
        own=(0, judged.height),
    )
    levels = result.cloud.points[near.rows, 2].astype(np.float64)
    columns = [*neighbor_columns(near, result.unit), Column(f"level ({unit})", levels)]
    if judged.basis is Basis.PLANE:
        columns += [
            Column(above, judged.residuals, 3),
            Column("weight", judged.weights, is_share=True),
        ]
    return Evidence(
        about_point,
        about_scan,
        near.rows,
        spokes=False,
        lines=[np.array([end, foot]) for end in result.points[[point, *near.rows]]],
        charts=[bare_points, _heights_chart(result, point)],
        columns=columns,
    )


def _judge(result: Result) -> GroundJudge:
    left_out = is_finite(result.cloud.points) & ~result.takes_part
    return GroundJudge(blanked(result.cloud, left_out), result.device, **result.arguments)


def _reason(result: Result, point: int, judged: Judgement) -> Words:
    unit, is_ground = result.height_unit, bool(result.values[point])
    nearby = f"within {CEILING_RADIUS} cells"
    if judged.basis is Basis.NOTHING:
        return [f"the filter found no bare point {nearby} to measure it from."]
    if judged.basis is Basis.OWN_CELL and judged.rows[0] == point:
        return [
            "it is the lowest point of its cell, and the filter found that bare, since it does not "
            "stand out from the land around it or joins that smoothly. A bare point is ground, "
            "and the others are measured from such points."
        ]

    height, allowance = beside_limit(abs(judged.height), judged.allowance, is_within=is_ground)
    tolerance = f"{result.arguments['tolerance']:.3g}"
    if judged.basis is Basis.OWN_CELL:
        basis = "the lowest point of its cell, which is bare"
        origin = f"half the tolerance of {tolerance}"
    elif judged.basis is Basis.CEILING:
        basis = f"the highest bare point {nearby}"
        headroom = judged.allowance - result.arguments["tolerance"]
        origin = f"the tolerance of {tolerance}, and {headroom:.3g} for the land to rise"
    else:
        basis = f"the plane through the nearest {counted(len(judged.rows), 'bare point')}"
        origin = (
            f"the tolerance of {tolerance}, and {judged.for_slope:.3g} for the plane's slope of "
            f"{judged.slope:.2f}"
        )
    return [
        "it lies ",
        Strong(height),
        f" {unit} {'below' if judged.height < 0 else 'above'} {basis}, and the filter allows ",
        Strong(allowance),
        f" {unit}. That is {origin}.",
    ]


def _describe_found_ground(result: Result) -> str:
    said = f"Ground: {result.share(result.marked_count)}."
    classified = classified_ground(result.cloud)
    if classified is not None:
        count = int(classified.sum())
        share = (result.values & classified).sum() / count
        said += f" That includes {share:.1%} of the {count:,} in {GROUND_CLASSES}."
    return said


def _heights_chart(result: Result, point: int) -> Histogram:
    label = f"height above the ground found ({result.height_unit})"
    return Histogram(label, result.once(_sampled_heights), {"this point": height_of(result, point)})


def _sampled_heights(result: Result) -> np.ndarray:
    step = max(len(result.sample) // _MOST_MEASURED, 1)
    points = result.cloud.points[result.sample[::step]]
    surface = GroundSurface(result.cloud, result.values, result.device)
    return surface.heights_of(points[is_finite(points)])
