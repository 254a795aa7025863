"""Points with their attributes, as they travel between files and operations."""

import warnings
from collections.abc import Mapping
from typing import Any, overload

import numpy as np

from voxlens.cloud._crs import crs_name
from voxlens.runtime import require, to_numpy

_PICKLE_VERSION = 1


class PointCloud:
    """Coordinates, and named arrays that have one row for each point.

    Everything is held as NumPy arrays. An array in host memory is shared, not copied, except for
    points that are not C-contiguous. `attributes` and `metadata` are dicts that can be edited.

    `cloud[name]`, `name in cloud` and `del cloud[name]` find a name in either case; assignment
    stores it as spelled. An absent name is both a `KeyError` and a `ValueError`. `cloud["x"]`,
    `"y"` and `"z"` are read-only views of the coordinates, unless an attribute has the name.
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
            self[name] = values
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

    @property
    def crs(self) -> str | None:
        """The coordinate reference system as WKT, or None."""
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
                # `cloud["z"] += 1` would move the points and also make an attribute of them.
                column.flags.writeable = False
                return column
            return self.attributes[self._known(key)]
        rows = key if isinstance(key, slice) else self._as_rows(key)
        attributes = {name: values[rows] for name, values in self.attributes.items()}
        return PointCloud(self._points[rows], attributes, self.crs, metadata=self.metadata)

    def __setitem__(self, name: str, values: Any) -> None:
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
        self.attributes[name] = array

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

    def __reduce__(self) -> tuple:
        # Made of the public arguments alone, so that a pickle outlives changes to the inside.
        arguments = (self._points, self.attributes, self.crs)
        return type(self), arguments, {"version": _PICKLE_VERSION, "metadata": dict(self.metadata)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_pickle_version(state.get("version", 1), _PICKLE_VERSION)
        self.metadata = state["metadata"]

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
        if name in self.attributes:
            return name
        alike = [known for known in self.attributes if known.lower() == name.lower()]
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
        return rows if rows.size else np.empty(0, np.intp)


class _NoSuchAttribute(KeyError, ValueError):
    """A KeyError as from any mapping, and a ValueError as from the rest of voxlens."""

    def __str__(self) -> str:
        return str(self.args[0])


def check_pickle_version(version: int, newest: int) -> None:
    if version > newest:
        raise ValueError(
            f"the pickle has format version {version}; expected {newest} or less. Upgrade voxlens"
        )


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
