"""`VoxelAccumulator`: the locks, checks and pickles around a `VoxelTable`."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from voxlens.cloud import (
    PointCloud,
    checked_cloud,
    common_schema,
    in_degrees,
    on_other_scales,
    on_scale_of,
    schema_of,
    spellings,
    warn_of_withheld,
    widened,
    without_withheld,
    z_scale,
)
from voxlens.runtime import (
    Call,
    Device,
    check_format_version,
    choose_device,
    new_lock,
    opaque_to_pytorch,
    whole_change,
)
from voxlens.voxels._reduction import reductions_for, unit_vectors
from voxlens.voxels.streamed import FIRST, Recipe, Unfinished, VoxelTable

_PICKLE_VERSION = 3


@opaque_to_pytorch
class VoxelAccumulator:
    """`voxel_downsample` for points that arrive in pieces. Memory follows the voxels alone.

    However the points are cut, `result()` has the voxels, order and labels that `voxel_downsample`
    gives for all of them at once, and its means within rounding. An accumulator pickles, and may
    be shared between threads.

    Args:
        voxel_size: as in `voxel_downsample`. So are `origin`, `keep` and `reduce`, except that
            `keep="nearest"` is refused: it needs the centroids before it sees the first point.
        device: where the voxels are kept. Centroids need one that has float64.

    >>> accumulator = vx.VoxelAccumulator(1.0)
    >>> accumulator.add(vx.PointCloud([[0.25, 0, 0], [5, 0, 0]], {"label": [6, 1]}))
    >>> accumulator.add(vx.PointCloud([[0.5, 0, 0], [0.75, 0, 0]], {"label": [2, 2]}))
    >>> cloud = accumulator.result()
    >>> cloud.points[:, 0], cloud["label"], accumulator.counts
    (array([0.5, 5. ]), array([2, 1]), array([3, 1]))
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    def __init__(
        self,
        voxel_size: Any,
        *,
        origin: Any = 0,
        keep: str = "centroid",
        reduce: Mapping[str, str] | None = None,
        device: Any = None,
    ) -> None:
        self._recipe = Recipe.checked(voxel_size, origin, keep, reduce)
        if keep == "nearest":
            raise ValueError(
                "keep is 'nearest', which needs two passes over the points; expected 'centroid', "
                "'first', 'lowest' or 'highest'. The command voxlens downsample makes both passes"
            )
        self._device, self._device_was_named = choose_device(device), device is not None
        self._recipe.check_device(self._device)
        self._lock = new_lock()
        self._table: VoxelTable | None = None
        self._withheld, self._keeps_withheld = 0, False

    def __len__(self) -> int:
        with self._lock:
            return self._table.voxel_count if self._table else 0

    def __repr__(self) -> str:
        return f"VoxelAccumulator({len(self):,} voxels; {self._recipe})"

    @property
    def device(self) -> Device:
        """Where the voxels are kept."""
        return self._device

    @property
    def dropped(self) -> int:
        """How many points were left out for not being finite."""
        return 0 if self._table is None else self._table.dropped

    @property
    def withheld(self) -> int:
        """How many points were left out for being withheld. `result()` warns of them."""
        return self._withheld

    @property
    def keys(self) -> np.ndarray:
        """(V, 3) int64: the voxel of each row of `result()`."""
        with self._lock:
            return self._table.keys(self._call()) if self._table else np.empty((0, 3), np.int64)

    @property
    def counts(self) -> np.ndarray:
        """(V,) int64: the points behind each row of `result()`."""
        with self._lock:
            return self._table.counts(self._call()) if self._table else np.empty(0, np.int64)

    def add(self, cloud: Any) -> None:
        """Take in more points. What is float32 in one cloud and float64 in another is float64.

        Raises:
            ValueError: its CRS, attributes or their dtypes are not those of the clouds before it.
        """
        cloud = checked_cloud(cloud)
        kept = cloud if self._keeps_withheld else without_withheld(cloud)
        with self._changing(cloud, "the cloud", self._recipe.reduce) as (table, call):
            table.add(call, on_scale_of(table.schema, kept))
            self._withheld += len(cloud) - len(kept)

    def merge(self, other: "VoxelAccumulator") -> None:
        """Take in all that another accumulator was given, as if it came after this one's points.

        Args:
            other: it stays as it is, and may be on another device.

        Raises:
            ValueError: it has other arguments, or points that `add` would refuse.

        >>> west, east = vx.VoxelAccumulator(10), vx.VoxelAccumulator(10)
        >>> west.add([[1, 0, 0]])
        >>> east.add([[4, 0, 0], [12, 0, 0]])
        >>> west.merge(east)
        >>> west.result().points[:, 0]
        array([ 2.5, 12. ])
        """
        if not isinstance(other, VoxelAccumulator):
            raise TypeError(f"other is a {type(other).__name__}; expected a VoxelAccumulator")
        table = self._table or other._table
        schema = table.schema if table else None
        ours, theirs = (each._recipe.as_applied_to(schema) for each in (self, other))
        if self._table and other._table:
            # Both have seen points, so `_merge` compares how each attribute is in fact reduced.
            theirs = theirs._replace(reduce=ours.reduce)
        if theirs != ours:
            raise ValueError(f"other has {other._recipe}; expected {self._recipe}")
        self._merge(other.__getstate__())

    def result(self) -> PointCloud:
        """A `PointCloud` of one point for each voxel so far. More can be added afterwards."""
        warn_of_withheld(self._withheld)
        with self._lock:
            return self._table.finished(self._call()).cloud if self._table else PointCloud([])

    def __getstate__(self) -> dict[str, Any]:
        """The state is plain data, so that old pickles survive changes to the private classes."""
        with self._lock:
            table = self._table
            return {
                "version": _PICKLE_VERSION,
                "arguments": self._recipe._asdict(),
                "device": self._device.name if self._device_was_named else None,
                "schema": table.schema if table else None,
                "voxels": table.export(self._call()).as_plain_data() if table else None,
                "reductions": table.attribute_reductions() if table else None,
                "dropped": self.dropped,
                "withheld": self._withheld,
                "keeps_withheld": self._keeps_withheld,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format_version(state["version"], _PICKLE_VERSION)
        if state["version"] < 2:
            state = _from_version_1(state)
        if state["version"] < 3:
            state = _from_version_2(state)
        VoxelAccumulator.__init__(self, **state["arguments"], device=state["device"])
        self._keeps_withheld = state["keeps_withheld"]
        self._merge(state)

    def _call(self) -> Call:
        return Call.on(self._device)

    def _merge(self, state: dict[str, Any]) -> None:
        """Add the voxels in another accumulator's `__getstate__()`."""
        if not state["voxels"]:
            return
        theirs = state["reductions"]
        with self._changing(state["schema"], "other", theirs) as (table, call):
            _check_intensities(state["schema"], table.schema)
            voxels = Unfinished.from_plain_data(*state["voxels"])
            ours = table.attribute_reductions()
            differing = {name: how for name, how in ours.items() if theirs[name] != how}
            if differing and len(voxels.keys):
                others = {name: theirs[name] for name in differing}
                difference = f"other reduces by {others}, not {differing}"
                asked = self._recipe.reduce | state["arguments"]["reduce"]
                if any(spellings(name, asked) for name in differing):
                    raise ValueError(difference)
                warnings.warn(
                    f"{difference}, since a pickled accumulator keeps the defaults that it had. "
                    "Its result for each voxel is taken as the value of all its points there",
                    stacklevel=3,
                )
                whole = VoxelTable(call, state["schema"], self._recipe._replace(reduce=theirs))
                whole.merge(call, voxels)
                voxels = table.restated(voxels, whole.finished(call).cloud, differing)
            table.merge(call, voxels, state["dropped"])
            self._withheld += state["withheld"]

    @contextmanager
    def _changing(
        self, cloud: PointCloud, subject: str, reduce: dict[str, str]
    ) -> Iterator[tuple[VoxelTable, Call]]:
        """Yield a table that can take `cloud`, and keep that table if the change succeeds.

        The first change that succeeds decides the schema, and each attribute's reduction. The table
        is rebuilt if `cloud` needs wider dtypes. `subject` is the cloud's name in errors.
        """
        with whole_change(self._lock):
            call, recipe = self._call(), self._recipe._replace(reduce=reduce)
            table = self._table or VoxelTable(call, schema_of(cloud), recipe)
            schema = common_schema(table.schema, cloud, subject, "what was added before")
            _check_intensities(table.schema, schema)
            if widened(table.schema, schema) is not table.schema:
                narrow, reduce = table, table.attribute_reductions()
                table = VoxelTable(call, schema, recipe._replace(reduce=reduce))
                table.merge(call, narrow.export(call), narrow.dropped)
            yield table, call
            self._table, table.schema = table, schema


def _check_intensities(totalled: PointCloud, schema: PointCloud) -> None:
    """Check that totals of intensities, made under the schema `totalled`, are valid under `schema`.

    Totals cannot be rescaled afterwards, and totals of integers cannot take fractions.
    """
    if "intensity" not in schema.attributes:
        return
    if (
        on_other_scales(totalled, schema)
        or totalled["intensity"].dtype.kind != schema["intensity"].dtype.kind
    ):
        raise ValueError(
            "one cloud has intensities of another scale or dtype than the rest. Give them one "
            'scale first, as in cloud["intensity"] = cloud["intensity"] / 2047'
        )


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a pickle of version 1.

    That version kept withheld points. It did not record its default reductions, which were the mode
    for the attributes whose values it counted, and the mean for the rest.
    """
    reduce = {}
    if state["voxels"] and state["arguments"]["keep"] == "centroid":
        schema, (_, _, columns, others) = state["schema"], state["voxels"]
        reduce = {name: "mode" if name in others else "mean" for name in schema.attributes}
        reduce |= state["arguments"]["reduce"]
        for name, reduction in reductions_for(schema, reduce).items():
            if reduction.is_direction:  # no first direction was kept, so the mean stands in
                columns[name, FIRST] = unit_vectors(columns[name])[0]
    return state | {"reductions": reduce, "withheld": 0, "keeps_withheld": bool(state["voxels"])}


def _from_version_2(state: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a pickle of version 2.

    That version applied a single voxel size to every axis, whatever their units. Today a size for
    each axis does that.
    """
    schema, size = state["schema"], tuple(state["arguments"]["voxel_size"])
    if len(size) == 1 and (in_degrees(schema) or z_scale(schema) != 1):
        size *= schema.points.shape[1]
    return state | {"arguments": state["arguments"] | {"voxel_size": size}}
