"""The record that defines a job with a result for each point."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from voxlens.cloud import PointCloud, Role
from voxlens.jobs._layer import Layer
from voxlens.jobs._parameters import Parameter

Results = dict[str, np.ndarray]  # by the name that each is written under


class Reach(NamedTuple):
    """The points that can affect one point's result.

    Attributes:
        distance: all within this distance, in x and y.
        neighbors: this many nearest points in 3-D, itself included, however far away they are.
    """

    distance: float = 0.0
    neighbors: int = 0


class Surroundings(Protocol):
    """A tile's points, among those that it has borrowed from the rest of its survey.

    It starts with none borrowed. Points are always in the survey's order, so borrowing moves the
    tile's own rows.
    """

    @property
    def own(self) -> slice:
        """The tile's own rows."""

    @property
    def buffer(self) -> float:
        """How far around the tile points are ready to borrow. Any further means reading tiles."""

    def cloud(self) -> PointCloud:
        """The points that take no part in the job are NaN, so that all keep their rows."""

    def has(self, role: Role) -> np.ndarray:
        """A mask of the points that have the role."""

    def neighborhood_size(self, k: int) -> float:
        """A distance within which most of the tile's points have k others, by its density."""

    def borrow(self, reach: Reach) -> None:
        """Adds all that the tile's points can reach."""

    def borrow_buffer(self, distance: float, role: Role | None = None) -> None:
        """Adds the points within `distance` of the tile, or only those that have `role`."""

    def borrow_neighborhoods(self, k: int) -> None:
        """Adds the k nearest of each of the tile's points."""

    def borrow_nearest(self, queries: np.ndarray, k: int) -> np.ndarray:
        """Adds the k nearest of each query, and returns their (m, k) rows, padded with -1.

        Queries that have two columns search in x and y.
        """

    def borrow_within(self, places: np.ndarray, radii: np.ndarray) -> None:
        """Adds the points that lie within each place's radius, in x and y."""


@dataclass(frozen=True)
class Job:
    """A function with a result for each point, and what it takes to run it anywhere.

    In the signatures below, `arguments` are the values of `parameters`, by their keywords.

    Attributes:
        name: as in `annotate --with NAME`.
        summary: what it gives, for `--help`.
        function: `function(cloud, device=..., **arguments)` returns an array with a row for each
            point. One that takes `names` too returns a dict of the arrays that those name.
        writes: the attributes that its results become.
        parameters: those of the function that users may set.
        reach: `reach(cloud, **arguments)` returns a `Reach` in the cloud's unit. The cloud may be
            empty. None is for a job that needs the whole cloud, and so cannot run on tiles.
        reads: the attributes that the function needs, which tiles then borrow with the points.
        takes: the role of the points that take part. On tiles, the others are given as NaN.
        needs_ground: the function also takes a mask, `ground`.
        compares: the function takes a later scan as its second argument, and `core`, the points to
            give results for. It returns a dict with all of `writes`. Its reach is in both scans.
        needs_metres: its defaults assume that x and y are lengths and that z is up.
        stored_as: the dtype to write, if not the result's own.
        on_tile: `on_tile(surroundings, device=..., **arguments)` returns the result for the tile's
            own rows. It is only for a job that can do better than the usual way, which is to
            borrow all within its reach and call `function`.
        if_missing: `if_missing(**arguments)` completes the warning "12 points have ...", for usable
            points whose result is NaN.
        layers: how the dashboard shows its results, with the evidence for one point. By default
            each result gets colours by its dtype, and its value beside those of the nearest points.
    """

    name: str
    summary: str
    function: Callable[..., Any]
    writes: tuple[str, ...]
    parameters: tuple[Parameter, ...] = ()
    reach: Callable[..., Reach] | None = None
    reads: tuple[str, ...] = ()
    takes: Role = Role.FINITE
    needs_ground: bool = False
    compares: bool = False
    needs_metres: bool = False
    stored_as: type | None = None
    on_tile: Callable[..., np.ndarray] | None = None
    if_missing: Callable[..., str] | None = None
    layers: tuple[Layer, ...] = ()

    @property
    def shown_layers(self) -> tuple[Layer, ...]:
        """The `layers`, or else one for each result. A job's only result goes by the job's name."""
        if self.layers:
            return self.layers
        if len(self.writes) == 1:
            return (Layer(self.name, self.writes[0]),)
        return tuple(Layer(name, name) for name in self.writes)

    def default_of(self, parameter: Parameter) -> Any:
        return inspect.signature(self.function).parameters[parameter.argument].default

    def arguments(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The function's arguments. An option that is absent or None gets the default."""
        arguments = {}
        for parameter in self.parameters:
            value = options.get(parameter.name)
            arguments[parameter.argument] = self.default_of(parameter) if value is None else value
        return arguments

    def reach_in(self, cloud: PointCloud, options: Mapping[str, Any]) -> Reach:
        assert self.reach, f"{self.name} cannot run on tiles"
        return self.reach(cloud, **self.arguments(options))

    def run(
        self,
        cloud: PointCloud,
        options: Mapping[str, Any],
        device: Any,
        ground: np.ndarray | None = None,
        *,
        after: PointCloud | None = None,
        core: PointCloud | None = None,
    ) -> Results:
        arguments = self.arguments(options)
        if self.compares:
            return self.function(cloud, after, core=core, device=device, **arguments)
        if self.needs_ground:
            arguments["ground"] = ground
        if self.takes_names:
            return self.function(cloud, names=self.writes, device=device, **arguments)
        return {self.writes[0]: self.function(cloud, device=device, **arguments)}

    def run_on_tile(self, tile: Surroundings, options: Mapping[str, Any], device: Any) -> Results:
        """The results for the tile's own rows."""
        if self.on_tile:
            return {self.writes[0]: self.on_tile(tile, device=device, **self.arguments(options))}
        tile.borrow(self.reach_in(tile.cloud(), options))
        results = self.run(tile.cloud(), options, device, tile.has(Role.GROUND))
        return {name: values[tile.own] for name, values in results.items()}

    @property
    def takes_names(self) -> bool:
        return "names" in inspect.signature(self.function).parameters


def parameters_of(jobs: Iterable[Job]) -> dict[str, Parameter]:
    """By name. Jobs that use one name share its option and its box, so they must agree on it."""
    first: dict[str, tuple[Job, Parameter]] = {}
    for job in jobs:
        for parameter in job.parameters:
            owner, known = first.setdefault(parameter.name, (job, parameter))
            if (known.kind, owner.default_of(known)) != (parameter.kind, job.default_of(parameter)):
                raise ValueError(
                    f"the jobs {owner.name} and {job.name} both have a parameter {known.name}, but "
                    "with another kind or default; rename one, and set its keyword"
                )
    return {name: parameter for name, (_, parameter) in first.items()}


def with_shared_calls(jobs: Iterable[Job]) -> list[Job]:
    """Joins the jobs that ask one function for different names, so that it searches only once."""
    joined: dict[Any, Job] = {}
    for job in jobs:
        key = (job.function, job.parameters) if job.takes_names else job.name
        earlier = joined.get(key)
        joined[key] = replace(earlier, writes=earlier.writes + job.writes) if earlier else job
    return list(joined.values())
