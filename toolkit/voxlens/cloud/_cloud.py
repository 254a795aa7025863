"""Points with their attributes, as they travel between files and operations."""

import warnings
from collections.abc import Mapping
from typing import Any, overload

import numpy as np

from voxlens.cloud._crs import crs_name
from voxlens.cloud._motions import Affine, Motion, moved_metadata, poses_in, turned_attributes
from voxlens.cloud._names import spellings
from voxlens.cloud._reprojection import Reprojection
from voxlens.cloud._summary import cloud_card
from voxlens.cloud._units import check_one_unit
from voxlens.runtime import check_format_version, require, to_numpy

_PICKLE_VERSION = 1


class PointCloud:
    """Coordinates, and named arrays that have one row for each point.

    Everything is held as NumPy arrays. An array in host memory is shared, not copied, except for
    points that are not C-contiguous. `attributes` and `metadata` are dicts that can be edited.

    `cloud[name]`, `cloud[name] = values`, `name in cloud` and `del cloud[name]` find a name in
    either case, with or without blanks and underscores between its words. A new name is stored as
    spelled. An absent name is both a `KeyError` and a `ValueError`.

    `cloud["x"]`, `"y"` and `"z"` are read-only views of the coordinates, unless an attribute has
    the name. `cloud["z"] = values` sets that coordinate in a new array, so a shared one stays as it
    is. float32 points become float64 if the values need it, and 2-D points gain their z.

    `cloud[rows]` is the cloud of the rows that a mask, indices or a slice pick.

    Args:
        points: (n, 3) or (n, 2). float32 and float64 are kept; other numbers become float64.
        attributes: arrays of n rows, by name. `colors` and `normals` are (n, 3).
        crs: the coordinate reference system as WKT (or a pyproj CRS), or None.
        metadata: what the file's header said. It lets a LAS file be written as it was read.

    >>> cloud = vx.PointCloud([[0, 0, 0], [1, 0, 2]], {"intensity": [7, 9]})
    >>> cloud["height"] = cloud.points[:, 2]
    >>> cloud[cloud["intensity"] > 8]
    PointCloud(1 point, float64; intensity: int64, height: float64)
    >>> cloud["z"] = cloud["z"] + 10
    >>> cloud.points[:, 2]
    array([10., 12.])
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    def __init__(
        self,
        points: Any,
        attributes: Mapping[str, Any] | None = None,
        crs: str | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self._points = _as_points(points)
        self.attributes: dict[str, np.ndarray] = {}
        for name, values in _as_dict(attributes, "attributes").items():
            self.attributes[name] = self._as_attribute(name, values)
        self.crs = crs
        self.metadata: dict[str, Any] = _as_dict(metadata, "metadata")

    @property
    def points(self) -> np.ndarray:
        """The coordinates: C-contiguous, float32 or float64."""
        return self._points

    @points.setter
    def points(self, points: Any) -> None:
        points = _as_points(points)
        if self.attributes and len(points) != len(self):
            raise ValueError(f"points has {len(points)} rows, but the attributes have {len(self)}")
        self._points = points
        # Nothing says where the scanners have gone, and normals would face where they were.
        if poses_in(self.metadata) is not None:
            del self.metadata["poses"]

    @property
    def crs(self) -> str | None:
        """The coordinate reference system as WKT, or None. Setting it moves no point."""
        return self._crs

    @crs.setter
    def crs(self, crs: Any) -> None:
        if hasattr(crs, "to_wkt"):
            crs = crs.to_wkt()
        if not isinstance(crs, str | None):
            raise TypeError(f"crs is {crs!r}; expected WKT, a pyproj CRS or None")
        self._crs = crs

    def __len__(self) -> int:
        return len(self._points)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._spelled(name) is not None

    # Python would otherwise iterate through __getitem__, making a cloud of every point.
    __iter__ = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._points, dtype=dtype, copy=copy)

    @overload
    def __getitem__(self, key: str) -> np.ndarray: ...
    @overload
    def __getitem__(self, key: np.ndarray | slice | list | int) -> "PointCloud": ...
    def __getitem__(self, key: Any) -> Any:
        """An attribute by name, or the cloud of the rows that a mask, indices or a slice pick."""
        if isinstance(key, str):
            axes = list("xyz"[: self._points.shape[1]])
            if key.lower() in axes and key not in self:
                column = self._points[:, axes.index(key.lower())]
                # `cloud["z"] += 1` would change an array that others may share.
                column.flags.writeable = False
                return column
            return self.attributes[self._known(key)]
        rows = key if isinstance(key, slice) else self._as_rows(key)
        attributes = {name: values[rows] for name, values in self.attributes.items()}
        return PointCloud(self._points[rows], attributes, self.crs, metadata=self.metadata)

    def __setitem__(self, name: str, values: Any) -> None:
        known = spellings(name, self.attributes) if isinstance(name, str) else []
        if len(known) > 1:
            raise ValueError(f"{name!r} may mean any of the attributes {known}; spell it exactly")
        if not known and name in ("x", "y", "z", "X", "Y", "Z"):
            self._set_coordinate(name.lower(), values)
        else:
            name = known[0] if known else name
            self.attributes[name] = self._as_attribute(name, values)
            if name == "intensity":  # the new values may be on any scale
                self.metadata.pop("intensity_limits", None)

    def _set_coordinate(self, name: str, values: Any) -> None:
        axis, column = "xyz".index(name), to_numpy(values, name)
        if column.dtype.kind not in "iuf":
            raise TypeError(f"{name} has dtype {column.dtype}; expected real numbers")
        if column.shape not in ((), (len(self),), (len(self), 1)):
            raise ValueError(
                f"{name} has shape {column.shape}; expected one number, or one for each of "
                f"{len(self)} points"
            )
        with np.errstate(over="ignore"):
            fits = np.array_equal(column.astype(self._points.dtype), column, equal_nan=True)
        dims = self._points.shape[1]
        points = np.empty((len(self), max(dims, axis + 1)), self._points.dtype if fits else float)
        points[:, :dims] = self._points
        points[:, axis] = column.ravel()
        self.points = points

    def _as_attribute(self, name: str, values: Any) -> np.ndarray:
        if not isinstance(name, str):
            raise TypeError(f"an attribute's name must be a string, not {name!r}")
        if not name:
            raise ValueError("an attribute's name must not be empty")
        array = to_numpy(values, f"attribute {name!r}")
        if array.dtype == object:
            # pandas hands text over as objects.
            if not all(isinstance(value, str) for value in array.flat):
                raise TypeError(f"attribute {name!r} holds objects; expected numbers or text")
            array = array.astype(str)
        if array.shape[:1] != (len(self),):
            raise ValueError(
                f"attribute {name!r} has shape {array.shape}; expected {len(self)} rows, "
                "one for each point"
            )
        return array

    def __delitem__(self, name: str) -> None:
        del self.attributes[self._known(str(name))]

    def __repr__(self) -> str:
        plural = "" if len(self) == 1 else "s"
        flat = "2-D " if self._points.shape[1] == 2 else ""
        parts = [f"{len(self):,} {flat}point{plural}, {self._points.dtype}"]
        if self.attributes:
            parts.append(
                ", ".join(
                    f"{name}: {values.dtype}{list(values.shape[1:]) or ''}"
                    for name, values in self.attributes.items()
                )
            )
        if self.crs:
            parts.append(f"crs: {crs_name(self.crs)}")
        return f"PointCloud({'; '.join(parts)})"

    def _repr_html_(self) -> str:
        return cloud_card(self)

    def __reduce__(self) -> tuple:
        # Made of the public arguments alone, so that a pickle outlives changes to the inside.
        arguments = (self._points, self.attributes, self.crs)
        return type(self), arguments, {"version": _PICKLE_VERSION, "metadata": dict(self.metadata)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format_version(state.get("version", 1), _PICKLE_VERSION)
        self.metadata = state["metadata"]

    def transformed(self, matrix: Any) -> "PointCloud":
        """A copy that is moved by a matrix. Its `normals`, `covariances` and scanners turn with it.

        The CRS is kept. float32 points become float64 if they end over 64 times as far from the
        origin, as at map coordinates.

        Args:
            matrix: (4, 4), with the shift in its last column, such as a `Registration`'s
                `transform`. It may also scale or mirror.

        Raises:
            ValueError: the last row is not [0, 0, 0, 1]; or the matrix tilts a cloud whose axes
                have unlike units, or takes 2-D points out of their plane.

        >>> quarter_turn = [[0, -1, 0, 10], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
        >>> moved = vx.PointCloud([[1, 0, 0]], {"normals": [[1.0, 0, 0]]}).transformed(quarter_turn)
        >>> moved.points, moved["normals"]
        (array([[10.,  1.,  0.]]), array([[0., 1., 0.]]))
        """
        motion = Affine(matrix)
        if self._points.shape[1] == 2 and not motion.keeps_the_plane:
            raise ValueError('matrix takes 2-D points out of their plane; set cloud["z"] = 0 first')
        if motion.tilts:
            check_one_unit(self, "the cloud", "a matrix that tilts it")
        moved = self._moved_by(motion, self.crs)
        if "scales" in moved.metadata:  # or LAS would round away the detail of a cloud that shrank
            moved.metadata["scales"] = [each * motion.shrinkage for each in self.metadata["scales"]]
        return moved

    def to_crs(self, crs: Any) -> "PointCloud":
        """A float64 copy in another coordinate reference system, through pyproj.

        x is the easting or longitude. z gets [the new system's unit](coordinates.md#units), and its
        datum changes only if both systems have a vertical axis. `normals`, `covariances` and
        scanners turn with the axes.

        Args:
            crs: a code such as `"EPSG:2154"`, WKT, or anything else that `pyproj.CRS` takes.
                `"utm"` picks the zone of the cloud's middle, in metres.

        Raises:
            ValueError: the cloud has no CRS, a point is beyond the new one, or PROJ knows no way
                between the two.

        >>> lidar = vx.PointCloud([[9, 45, 120]], crs="EPSG:4326").to_crs("utm")
        >>> lidar.points.round().tolist()
        [[500000.0, 4982950.0, 120.0]]
        """
        motion = Reprojection(self.crs, crs, self._in_three_dimensions())
        return self._moved_by(motion, motion.wkt)

    def _moved_by(self, motion: Motion, crs: str | None) -> "PointCloud":
        points = self._in_three_dimensions()
        moved = motion.moved(points)[:, : self._points.shape[1]]
        attributes = turned_attributes(self.attributes, motion, points)
        return PointCloud(moved, attributes, crs, metadata=moved_metadata(self.metadata, motion))

    def _in_three_dimensions(self) -> np.ndarray:
        points = self._points
        return points if points.shape[1] == 3 else np.pad(points, [(0, 0), (0, 1)])

    def to_open3d(self) -> Any:
        """A copy as an `open3d.t.geometry.PointCloud`, with every dtype kept.

        Attributes of one column become (n, 1), as Open3D has them. Open3D has no place for text,
        the CRS or the metadata: a warning names the attributes and CRS that stay behind.
        `.to_legacy()` on the result gives an `open3d.geometry.PointCloud`.

        Raises:
            ValueError: the points are 2-D.

        >>> vx.PointCloud([[0, 1, 2]], {"intensity": [0.5]}).to_open3d().point.intensity.numpy()
        array([[0.5]])
        """
        open3d = require("open3d", "open3d")
        if self._points.shape[1] != 3:
            raise ValueError(f"points has shape {self._points.shape}; Open3D needs (n, 3)")
        result = open3d.t.geometry.PointCloud(open3d.core.Tensor(self._points))
        left = ["the CRS"] if self.crs else []
        for name, values in self.attributes.items():
            if values.dtype.kind not in "biuf" or name == "positions":
                left.append(f"attribute {name!r}")
                continue
            dtype = np.float32 if values.dtype == np.float16 else values.dtype.newbyteorder("=")
            table = values[:, None] if values.ndim == 1 else values
            result.point[name] = open3d.core.Tensor(np.ascontiguousarray(table, dtype))
        if left:
            warnings.warn(f"Open3D cannot hold {', '.join(left)}", stacklevel=2)
        return result

    @classmethod
    def from_open3d(cls, cloud: Any) -> "PointCloud":
        """A copy of an Open3D point `cloud`, tensor or legacy. (n, 1) attributes become (n,).

        >>> import open3d
        >>> vx.PointCloud.from_open3d(open3d.t.geometry.PointCloud(np.zeros((2, 3))))
        PointCloud(2 points, float64)
        """
        open3d = require("open3d", "open3d")
        if isinstance(cloud, open3d.geometry.PointCloud):
            names = ("colors", "normals", "covariances")
            arrays = {name: np.array(getattr(cloud, name)) for name in names}
            return cls(np.array(cloud.points), {n: a for n, a in arrays.items() if len(a)})
        if not isinstance(cloud, open3d.t.geometry.PointCloud):
            raise TypeError(f"cloud is a {type(cloud).__name__}; expected an Open3D PointCloud")
        arrays = {name: tensor.cpu().numpy().copy() for name, tensor in sorted(cloud.point.items())}
        points = arrays.pop("positions", np.empty((0, 3), np.float32))
        return cls(points, {n: a[:, 0] if a.shape[1:] == (1,) else a for n, a in arrays.items()})

    def _spelled(self, name: str) -> str | None:
        alike = spellings(name, self.attributes)
        return alike[0] if len(alike) == 1 else None

    def _known(self, name: str) -> str:
        if (spelled := self._spelled(name)) is None:
            raise _NoSuchAttribute(f"no attribute {name!r}; the cloud has {list(self.attributes)}")
        return spelled

    def _as_rows(self, key: Any) -> np.ndarray:
        if isinstance(key, tuple):
            raise TypeError(f"a cloud takes one index, not {key!r}; use cloud.points[...]")
        rows = np.atleast_1d(to_numpy(key, "the selection"))
        if rows.ndim != 1:
            raise ValueError(f"the selection has shape {rows.shape}; expected one dimension")
        if rows.dtype == bool:
            if len(rows) != len(self):
                raise IndexError(f"the mask has {len(rows)} rows, but the cloud has {len(self)}")
            return np.flatnonzero(rows)
        if rows.size and rows.dtype.kind not in "iu":
            raise TypeError(f"the selection is {rows.dtype}; expected a mask or integer indices")
        # Files store a mask as bytes. As row numbers, those could reach only the first 256 rows.
        if rows.dtype.itemsize == 1 and len(rows) == len(self) > 256:
            raise TypeError(
                f"the selection is {rows.dtype} with a value for each point, as a mask is when it "
                "is read from a file. Compare it, as in cloud[mask == 0]; or if it holds row "
                "numbers, pass them as int64"
            )
        return rows if rows.size else np.empty(0, np.intp)


class _NoSuchAttribute(KeyError, ValueError):
    """A KeyError as from any mapping, and a ValueError as from the rest of voxlens."""

    def __str__(self) -> str:
        return str(self.args[0])


def _as_dict(mapping: Any, argument: str) -> dict[str, Any]:
    if mapping is None:
        return {}
    if not hasattr(mapping, "items"):
        raise TypeError(f"{argument} is a {type(mapping).__name__}; expected a dict")
    return dict(mapping.items())


def _as_points(points: Any) -> np.ndarray:
    array = to_numpy(points, "points")
    if array.dtype.kind not in "iuf":
        raise TypeError(f"points has dtype {array.dtype}; expected real numbers")
    if array.shape == (0,):
        array = array.reshape(0, 3)
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise ValueError(f"points has shape {array.shape}; expected (n, 3) or (n, 2)")
    return np.ascontiguousarray(array, np.float32 if array.dtype.char == "f" else np.float64)
