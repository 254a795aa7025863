"""Clusters, and the evidence that a point is a core point, a border point or noise."""

import numpy as np

from voxlens.analysis import cluster
from voxlens.jobs._definition import Job
from voxlens.jobs._evidence import Column, Evidence, Scatter, Strong, Words
from voxlens.jobs._explain import distances_by_rank, neighbor_columns, sphere_outline
from voxlens.jobs._layer import Layer
from voxlens.jobs._parameters import Kind, Parameter
from voxlens.jobs._result import Result
from voxlens.neighbors import MOST_NEIGHBORS
from voxlens.runtime import counted

_EXTRA_NEIGHBORS = 3  # shown beyond the radius, so that one sees by how much it falls short
_MOST_CHARTED = 25  # clusters


def _explain(result: Result, point: int) -> Evidence:
    radius, needed = result.arguments["radius"], result.arguments["min_points"]
    label, unit, sizes = result.values[point], result.unit, result.once(_sizes)
    count = int(result.index().count(result.points[[point]], radius)[0])

    has = f"has {counted(count, 'point')} within {radius:g} {unit}, itself included"
    about_point: Words
    if label < 0:
        reason = f": it {has}. A core point has {needed}, and none of those is one."
        about_point = ["is ", Strong("noise"), reason]
    else:
        if count >= needed:
            reason = f"so it is a core point: that takes {needed}"
        else:
            core = _nearest_core(result, point)
            reason = f"short of a core point's {needed}, so it joins the nearest core point, {core}"
        size = counted(sizes[label], "point")
        about_point = ["is in ", Strong(f"cluster {label}"), f", of {size}. It {has}, {reason}."]

    noise = result.finite_count - int(sizes.sum())
    near = result.nearest(point, min(max(count + _EXTRA_NEIGHBORS, needed), MOST_NEIGHBORS))
    labels = [str(each) if each >= 0 else "noise" for each in result.values[near.rows]]
    return Evidence(
        about_point,
        f"Clusters: {len(sizes):,}. The largest has {result.share(sizes.max(initial=0))}. "
        f"Noise: {result.share(noise)}.",
        neighbors=near.rows[:count],
        others=near.rows[count:],
        spokes=False,
        lines=sphere_outline(result.points[point], radius),
        charts=[distances_by_rank(near, unit, {"radius": radius}), _largest(sizes, label)],
        columns=[*neighbor_columns(near, unit), Column("cluster", labels)],
    )


def _sizes(result: Result) -> np.ndarray:
    return np.bincount(result.values[result.values >= 0])


def _nearest_core(result: Result, point: int) -> int:
    index, radius = result.index(), result.arguments["radius"]
    rows = index.radius(result.points[[point]], radius)[1]
    is_core = index.count(result.points[rows], radius) >= result.arguments["min_points"]
    return int(rows[np.argmax(is_core)])


def _largest(sizes: np.ndarray, label: int) -> Scatter:
    """Chart the largest clusters, and mark the point's own if it is among them."""
    largest = np.sort(sizes)[::-1][:_MOST_CHARTED]
    own = None
    if label >= 0 and (rank := int((sizes > sizes[label]).sum()) + 1) <= _MOST_CHARTED:
        own = rank, sizes[label]
    ranks = np.arange(len(largest)) + 1
    return Scatter("The largest clusters", "rank", "points", ranks, largest, {}, own)


# A cluster may run through any number of tiles, so this job has no reach.
CLUSTERS = Job(
    name="clusters",
    summary="the number of each point's cluster",
    function=cluster,
    writes=("cluster",),
    parameters=(
        Parameter(
            "cluster_radius",
            Kind.LENGTH,
            "Cluster radius",
            "core points within this distance of each other are in one cluster",
            keyword="radius",
            otherwise="by the spacing",
            is_from_spacing=True,
        ),
        Parameter(
            "min_points",
            Kind.COUNT,
            "Points for a core",
            "a core point has this many within the radius, itself included",
            starts_at=5,
        ),
    ),
    layers=(Layer("clusters", "cluster", _explain, is_cluster=True),),
)
