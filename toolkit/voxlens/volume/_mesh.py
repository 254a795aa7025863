"""`Mesh`: triangles, as they leave for a file, another library or a picture."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxlens.cloud import Extent, PointCloud, bounds_table, crs_in_words, picture_of
from voxlens.display import MOST_DRAWN, card, sample_rows
from voxlens.io import colors_as_bytes, write_mesh
from voxlens.runtime import as_path, check_format_version, counted, require, to_numpy

_PICKLE_VERSION = 1
_ARRAYS = "vertices", "faces", "normals", "colors"


@dataclass(frozen=True, eq=False, repr=False)
class Mesh:
    """Triangles that share their vertices, as `TSDFVolume.mesh` gives them.

    The arrays are of the volume's kind. A pickle holds them as NumPy arrays.

    Attributes:
        vertices: (n, 3) float64.
        faces: (m, 3) int32 rows of `vertices`, anticlockwise as seen from the side that was seen.
        normals: (n, 3) float32 unit vectors, toward that side.
        colors: (n, 3) uint8, or None if the volume has none.
        crs: the coordinate reference system as WKT, or None.
        up: the axis that pictures draw upward: "z", or "-y" as for a camera.

    >>> vx.Mesh(np.eye(3), np.array([[0, 1, 2]]))
    Mesh(3 vertices, 1 face)
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    vertices: Any
    faces: Any
    normals: Any = None
    colors: Any = None
    crs: str | None = None
    up: str = "z"

    def __repr__(self) -> str:
        return f"Mesh({self._size})"

    def _repr_html_(self) -> str:
        return mesh_card("Mesh", self._size, {}, self)

    @property
    def _size(self) -> str:
        noun = "vertex" if len(self.vertices) == 1 else "vertices"
        return f"{len(self.vertices):,} {noun}, {counted(len(self.faces), 'face')}"

    def write(self, path: Any) -> None:
        """Write a binary PLY to `path`, with the normals and colours, whole or not at all.

        Raises:
            ValueError: the name does not end in `.ply`.
        """
        write_mesh(as_path(path), *on_host(self))

    def to_open3d(self) -> Any:
        """A copy as an `open3d.t.geometry.TriangleMesh`, with colours from 0 to 1.

        `.to_legacy()` on the result gives an `open3d.geometry.TriangleMesh`.
        """
        open3d, (cloud, faces) = require("open3d", "open3d"), on_host(self)
        tensor = open3d.core.Tensor
        result = open3d.t.geometry.TriangleMesh(tensor(cloud.points), tensor(faces))
        if "normals" in cloud:
            result.vertex.normals = tensor(cloud["normals"].astype(cloud.points.dtype))
        if "colors" in cloud:
            result.vertex.colors = tensor((cloud["colors"] / 255).astype(cloud.points.dtype))
        if self.crs:
            warnings.warn("Open3D cannot hold the CRS", stacklevel=2)
        return result

    def __getstate__(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in _ARRAYS}
        arrays = {name: a if a is None else to_numpy(a, name) for name, a in given.items()}
        return {"version": _PICKLE_VERSION, **arrays, "crs": self.crs, "up": self.up}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format_version(state["version"], _PICKLE_VERSION, "this mesh")
        vars(self).update({name: state[name] for name in (*_ARRAYS, "crs", "up")})


def on_host(mesh: Mesh) -> tuple[PointCloud, np.ndarray]:
    """The vertices with their attributes, and the faces. A user may have made or edited them."""
    cloud, faces = PointCloud(mesh.vertices, crs=mesh.crs), to_numpy(mesh.faces, "faces")
    if cloud.points.shape[1] != 3:
        raise ValueError(f"vertices has shape {cloud.points.shape}; expected (n, 3)")
    if faces.dtype.kind not in "iu" or faces.shape[1:] != (3,):
        raise ValueError(f"faces is {faces.dtype}{list(faces.shape)}; expected (m, 3) integers")
    if faces.size and not 0 <= faces.min() <= faces.max() < len(cloud):
        raise ValueError("the mesh has faces whose corners are not among its vertices")
    if mesh.normals is not None:
        cloud["normals"] = mesh.normals
    if mesh.colors is not None:
        cloud["colors"] = colors_as_bytes(to_numpy(mesh.colors, "colors"))
    return cloud, np.ascontiguousarray(faces, np.int32)


def mesh_card(kind: str, headline: str, facts: dict[str, str], mesh: Mesh) -> str:
    """The HTML by which a mesh, or the volume that it is of, shows itself in a notebook."""
    cloud, faces = on_host(mesh)
    drawn = cloud[sample_rows(len(cloud), MOST_DRAWN)]
    points, colors = drawn.points, drawn.attributes.get("colors")
    if 0 < len(faces) <= MOST_DRAWN:
        # So few vertices would look like a net. Roberts's sequence spreads points over each face.
        steps = np.arange(1, MOST_DRAWN // len(faces) + 1)[:, None] * (0.754877666, 0.569840291)
        shares = np.diff(np.sort(steps % 1), prepend=0, append=1)
        points = (shares @ cloud.points[faces]).reshape(-1, 3)
        if colors is not None:
            colors = np.rint(shares @ cloud["colors"][faces]).astype(np.uint8).reshape(-1, 3)
    finite = np.isfinite(points).all(axis=1)
    colors = None if colors is None else colors[finite]
    picture = picture_of(points[finite], cloud, mesh.up, colors=colors)
    facts = facts | {"colours": "yes" if "colors" in cloud else "none", "CRS": crs_in_words(cloud)}
    return card(kind, headline, facts, bounds_table(Extent.of(cloud.points), cloud), picture)
