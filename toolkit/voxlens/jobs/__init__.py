"""What tiles, commands and the dashboard need to know of each job.

The functions themselves are in `analysis` and `survey`. To add a job on each point, define a `Job`
and list it in `JOBS`: see "Adding a job" in docs/architecture.md.
"""

from voxlens.jobs._change import CHANGE
from voxlens.jobs._clusters import CLUSTERS
from voxlens.jobs._definition import (
    Job,
    Reach,
    Results,
    Surroundings,
    parameters_of,
    with_shared_calls,
)
from voxlens.jobs._evidence import Column, Evidence, Group, Histogram, Means, Scatter, Strong
from voxlens.jobs._explain import evidence_for
from voxlens.jobs._ground import GROUND, HEIGHT
from voxlens.jobs._layer import Layer
from voxlens.jobs._noise import ISOLATED, OUTLIERS
from voxlens.jobs._numbers import column, number
from voxlens.jobs._parameters import Kind, Parameter
from voxlens.jobs._rasters import CANOPY, DENSITY, SURFACE, TERRAIN, RasterJob
from voxlens.jobs._result import LaterPoints, Result, blanked
from voxlens.jobs._shapes import FEATURES, NORMALS

__all__ = [
    "CHANGE",
    "GROUND",
    "HEIGHT",
    "ISOLATED",
    "JOBS",
    "OUTLIERS",
    "RASTERS",
    "Column",
    "Evidence",
    "Group",
    "Histogram",
    "Job",
    "Kind",
    "LaterPoints",
    "Layer",
    "Means",
    "Parameter",
    "RasterJob",
    "Reach",
    "Result",
    "Results",
    "Scatter",
    "Strong",
    "Surroundings",
    "blanked",
    "column",
    "evidence_for",
    "number",
    "parameters_of",
    "with_shared_calls",
]

JOBS = {
    job.name: job
    for job in (OUTLIERS, GROUND, HEIGHT, NORMALS, FEATURES, ISOLATED, CLUSTERS, CHANGE)
}
RASTERS = {job.name: job for job in (SURFACE, TERRAIN, CANOPY, DENSITY)}
