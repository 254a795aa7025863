"""Running the jobs on the dashboard's scan, and keeping their results."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from voxlens.cloud import PointCloud, has_role, horizontal_crs, is_finite, is_usable
from voxlens.display import sample_rows
from voxlens.inspection._pairs import choose_cylinder_radius
from voxlens.inspection._scan import Scan
from voxlens.inspection._sight import UP_AXES, upright
from voxlens.inspection._voxel_size import next_round_size
from voxlens.jobs import GROUND, Job, LaterPoints, Layer, Parameter, Result, Results, blanked
from voxlens.neighbors import NeighborIndex
from voxlens.survey import classified_ground

_MOST_CHARTED = 200_000
_NOT_CLUSTERED = -2  # in a download, for a point that takes no part. -1 is noise
_CHANGE_PAIR = ("distance", "significant")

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
            if scan.later or not job.compares
        }
        self.names = {self.coloring_of(name): name for name in self._layers}
        self.computed: list[str] = []
        self._latest: dict[str, tuple[list[Any], Result]] = {}  # with what each was computed from

    def coloring_of(self, name: str) -> str:
        """Return a layer's value of `color_by`."""
        return f"{name} (computed)" if name in self.scan.fields else name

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

    def saved_names(self) -> dict[tuple[str, str], str]:
        """Return the names in a download, by the layer and its output. None replaces another.

        A change chooses first, so that its normals keep their name.
        """
        saved: dict[tuple[str, str], str] = {}
        for name in sorted(self.computed, key=lambda name: not self._layers[name][1].is_change):
            job, layer = self._layers[name]
            for output in job.writes if layer.is_change else [layer.writes]:
                # Pictures know a change by these two, so they get the same prefix.
                together = _CHANGE_PAIR if layer.is_change and output in _CHANGE_PAIR else [output]
                prefix = ""
                while prefix + output in saved.values() or any(
                    prefix + each in self.scan.cloud for each in together
                ):
                    prefix += "computed_"
                saved[name, output] = prefix + output
        return saved

    def annotated(self, options: Options, up: str) -> PointCloud:
        """Return the scan with all the layers that have been computed, at these options."""
        cloud = self.scan.cloud[:]
        for (name, output), saved in self.saved_names().items():
            cloud[saved] = _as_counted(self.get(name, options, up), output)
        return cloud

    def _inputs(self, name: str, options: Options, up: str) -> list[Any]:
        values = [options[parameter.name] for parameter in self.parameters_of(name)]
        return [*values, up] if _needs_up(*self._layers[name]) else values

    def _run(self, name: str, options: Options, up: str) -> Result:
        (job, layer), scan = self._layers[name], self.scan
        frame = up if _needs_up(job, layer) else "z"
        cloud = _turned(scan, frame)
        after = _turned(scan.later, frame) if job.compares and scan.later else None
        ground = self._ground(options, up) if job.needs_ground else None
        options = self._with_spacing(job, options)

        takes_part = has_role(cloud, job.takes)
        left_out = is_finite(cloud.points) & ~takes_part
        if job.takes_names:
            job = replace(job, writes=(layer.writes,))
        outputs = job.run(blanked(cloud, left_out), options, self.device, ground, after=after)
        outputs = _turned_back(outputs, frame)
        values = outputs[layer.writes]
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
            outputs=outputs | {layer.writes: values},
            arguments=arguments,
            cloud=cloud,
            points=scan.points,
            takes_part=takes_part,
            ground=ground,
            index=self._index_without(scan, left_out) if left_out.any() else self._index_of_all,
            later=self._later_points if job.compares else None,
            sample=self._sample,
            up=_up_vector(up),
            unit=scan.units[0],
            height_unit=scan.height_unit(frame),
            device=self.device,
        )

    def _with_spacing(self, job: Job, options: Options) -> Options:
        """Fill in the blank lengths that follow from the spacing of the points."""
        filled = dict(options)
        for parameter in job.parameters:
            if parameter.is_from_spacing and options[parameter.name] is None:
                filled[parameter.name] = self._cylinder_radius if job.compares else self._spacing
        return filled

    @property
    def _spacing(self) -> float:
        return next_round_size(self.scan.natural_size(self.device), 1)

    @cached_property
    def _cylinder_radius(self) -> float:
        earlier, later = self.scan, self.scan.later
        assert later
        start = max(scan.natural_size(self.device) for scan in (earlier, later))
        return choose_cylinder_radius(earlier.kept, later.kept, start, self.device)

    @cached_property
    def _later_points(self) -> LaterPoints:
        later = self.scan.later
        assert later
        return LaterPoints(later.points, self._index_without(later, ~is_usable(later.kept)))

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

    def _index_without(self, scan: Scan, left_out: np.ndarray) -> Callable[[], NeighborIndex]:
        def build() -> NeighborIndex:
            points = np.where(left_out[:, None], np.nan, scan.points)
            return NeighborIndex(points, device=self.device)

        return cache(build)


def _turned(scan: Scan, up: str) -> PointCloud:
    """Return the scan with z up. One that is turned has the unit of x on all its axes."""
    if up == "z":
        return scan.kept
    return PointCloud(upright(scan.points, up), scan.kept.attributes, horizontal_crs(scan.kept.crs))


def _turned_back(outputs: Results, up: str) -> Results:
    """Bring the normals of a scan that was turned into the scan's own axes."""
    if up == "z" or "normals" not in outputs:
        return outputs
    normals = outputs["normals"]
    return outputs | {"normals": normals @ np.array(UP_AXES[up], normals.dtype)}


def _as_counted(result: Result, output: str) -> np.ndarray:
    """Return an output as the page counts it: a point that it does not draw is never marked.

    The functions call such a point an outlier, or noise, so that one mask drops it too.
    """
    values, is_drawn = result.outputs[output], is_finite(result.points)
    if result.layer.is_cluster:
        return np.where(is_drawn, values, _NOT_CLUSTERED)
    if values.dtype == bool and not is_drawn.all():
        values = values.copy()
        values[~is_drawn] = False
    return values


def _needs_up(job: Job, layer: Layer) -> bool:
    return job.needs_metres or job.needs_ground or layer.needs_up


def _up_vector(up: str) -> np.ndarray:
    return np.array(UP_AXES[up].up)
