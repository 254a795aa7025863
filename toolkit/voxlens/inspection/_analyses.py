"""Running the jobs on the dashboard's scan, and keeping their results."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from voxlens.cloud import PointCloud, has_role, horizontal_crs, is_finite
from voxlens.display import sample_rows
from voxlens.inspection._scan import Scan
from voxlens.inspection._sight import UP_AXES, upright
from voxlens.inspection._voxel_size import next_round_size
from voxlens.jobs import GROUND, Job, Layer, Parameter, Result, blanked
from voxlens.neighbors import NeighborIndex
from voxlens.survey import classified_ground

_MOST_CHARTED = 200_000
_NOT_CLUSTERED = -2  # in a download, for a point that takes no part. -1 is noise

Options = Mapping[str, Any]  # the value of every parameter by its name, with None for a blank


class Analyses:
    """The latest result of each layer, for one scan. A layer goes by its name.

    Every device gives the same results, so they are kept when `device` changes.

    Attributes:
        names: the layers' names, by their values of `color_by`. The two differ where the scan has
            an attribute of the same name.
        computed: the layers that a download holds.
    """

    def __init__(self, scan: Scan, device: str, jobs: Iterable[Job]) -> None:
        self.scan, self.device = scan, device
        is_3d = scan.cloud.points.shape[1] == 3
        self._layers = {
            layer.name: (job, layer)
            for job in jobs
            for layer in job.shown_layers
            if is_3d or not (layer.needs_3d or job.needs_ground)
        }
        self.names = {
            f"{name} (computed)" if name in scan.fields else name: name for name in self._layers
        }
        self.computed: list[str] = []
        self._latest: dict[str, tuple[list[Any], Result]] = {}  # with what each was computed from

    def include(self, names: Iterable[str]) -> None:
        """Count these layers as computed. The work waits until they are shown or downloaded."""
        possible = (name for name in names if name in self._layers)
        self.computed = list(dict.fromkeys([*self.computed, *possible]))

    def parameters_of(self, name: str) -> tuple[Parameter, ...]:
        """Return the parameters that a layer depends on, with the ground's if it must be found."""
        job, _ = self._layers[name]
        if job.needs_ground and self._classified_ground is None:
            return job.parameters + GROUND.parameters
        return job.parameters

    def is_current(self, name: str, options: Options, up: str) -> bool:
        """Return whether `get` has this result already."""
        return name in self._latest and self._latest[name][0] == self._inputs(name, options, up)

    def get(self, name: str, options: Options, up: str) -> Result:
        if not self.is_current(name, options, up):
            self._latest[name] = self._inputs(name, options, up), self._run(name, options, up)
            self.include([name])
        inputs, result = self._latest[name]
        if not np.array_equal(result.up, _up_vector(up)):  # only the evidence depends on it
            self._latest[name] = inputs, replace(result, up=_up_vector(up))
        return self._latest[name][1]

    def saved_as(self, name: str) -> str:
        """Return a layer's name in a download. It never replaces one of the scan's attributes."""
        _, layer = self._layers[name]
        saved = layer.writes
        while saved in self.scan.cloud:
            saved = f"computed_{saved}"
        return saved

    def annotated(self, options: Options, up: str) -> PointCloud:
        """Return the scan with all the layers that have been computed, at these options."""
        cloud = self.scan.cloud[:]
        for name in self.computed:
            cloud[self.saved_as(name)] = _as_counted(self.get(name, options, up))
        return cloud

    def _inputs(self, name: str, options: Options, up: str) -> list[Any]:
        values = [options[parameter.name] for parameter in self.parameters_of(name)]
        return [*values, up] if _needs_up(*self._layers[name]) else values

    def _run(self, name: str, options: Options, up: str) -> Result:
        (job, layer), scan = self._layers[name], self.scan
        cloud = self._turned(up) if _needs_up(job, layer) else scan.kept
        ground = self._ground(options, up) if job.needs_ground else None
        options = self._with_spacing(job, options)

        takes_part = has_role(cloud, job.takes)
        left_out = is_finite(cloud.points) & ~takes_part
        if job.takes_names:
            job = replace(job, writes=(layer.writes,))
        values = job.run(blanked(cloud, left_out), options, self.device, ground)[layer.writes]
        if values.dtype == bool:
            values = values.copy()
            values[scan.withheld] = False  # a function may mark them, for being NaN here

        arguments = job.arguments(options)
        for parameter in job.parameters:
            if parameter.metres:
                given = arguments[parameter.argument]
                arguments[parameter.argument] = parameter.length_in(cloud, given)
        return Result(
            job=job,
            layer=layer,
            values=values,
            arguments=arguments,
            cloud=cloud,
            points=scan.points,
            takes_part=takes_part,
            ground=ground,
            index=self._index_without(left_out) if left_out.any() else self._index_of_all,
            sample=self._sample,
            up=_up_vector(up),
            unit=scan.units[0],
            height_unit=scan.height_unit(up if _needs_up(job, layer) else "z"),
            device=self.device,
        )

    def _with_spacing(self, job: Job, options: Options) -> Options:
        """Fill in the blank lengths that follow from the spacing of the points."""
        filled = dict(options)
        for parameter in job.parameters:
            if parameter.is_from_spacing and options[parameter.name] is None:
                filled[parameter.name] = next_round_size(self.scan.natural_size(self.device), 1)
        return filled

    def _turned(self, up: str) -> PointCloud:
        """Return the scan with z up. One that is turned has the unit of x on all its axes."""
        kept = self.scan.kept
        if up == "z":
            return kept
        return PointCloud(upright(self.scan.points, up), kept.attributes, horizontal_crs(kept.crs))

    def _ground(self, options: Options, up: str) -> np.ndarray:
        if self._classified_ground is None:
            return self.get(GROUND.name, options, up).values
        return self._classified_ground

    @cached_property
    def _classified_ground(self) -> np.ndarray | None:
        return classified_ground(self.scan.kept)

    @cached_property
    def _sample(self) -> np.ndarray:
        return sample_rows(len(self.scan.points), _MOST_CHARTED)

    @cached_property
    def _index_of_all(self) -> Callable[[], NeighborIndex]:
        return cache(lambda: NeighborIndex(self.scan.points, device=self.device))

    def _index_without(self, left_out: np.ndarray) -> Callable[[], NeighborIndex]:
        def build() -> NeighborIndex:
            points = np.where(left_out[:, None], np.nan, self.scan.points)
            return NeighborIndex(points, device=self.device)

        return cache(build)


def _as_counted(result: Result) -> np.ndarray:
    """Return the values as the page counts them: a point that it does not draw is never marked.

    The functions call such a point an outlier, or noise, so that one mask drops it too.
    """
    is_drawn = is_finite(result.points)
    if result.layer.is_cluster:
        return np.where(is_drawn, result.values, _NOT_CLUSTERED)
    if result.values.dtype == bool and not is_drawn.all():
        values = result.values.copy()
        values[~is_drawn] = False
        return values
    return result.values


def _needs_up(job: Job, layer: Layer) -> bool:
    return job.needs_metres or job.needs_ground or layer.needs_up


def _up_vector(up: str) -> np.ndarray:
    return np.array(UP_AXES[up].up)
