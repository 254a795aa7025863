"""Each kind of thing that can be shown, as a `Layer`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.colors import is_color_like, to_hex

from voxlens.cloud import Frame, PointCloud, axis_units, is_withheld, no_data_of, spellings, up_axis
from voxlens.inspection import Faces, grid_faces, missing_rows
from voxlens.mapping import Odometry, Registration, VoxelMap, contents_of
from voxlens.plot import change_maps
from voxlens.runtime import library_of, to_numpy
from voxlens.survey import Raster, cells_to_draw, scale_of_values
from voxlens.volume import Mesh, TSDFVolume, on_host
from voxlens.voxels import VoxelGrid, placing_of
from voxlens.widgets._layers import ONE_COLOR, ChangeValues, Layer, Paint, Values

MOST_FACES = 500_000  # of a mesh, drawn at once

_EXPECTED = (
    "expected a PointCloud, (n, 3) or (n, 2) points, (points, values), a Mesh, a Raster, a "
    "VoxelGrid, a VoxelMap, a TSDFVolume, a (4, 4) pose, an (n, 4, 4) path, or an Open3D cloud or "
    "triangle mesh"
)
_THINGS = (PointCloud, Mesh, Raster, VoxelGrid, VoxelMap, TSDFVolume)


def layer_of(thing: Any, name: str) -> Layer:
    """Return a thing as it is now. Later changes to its coordinates do not show."""
    if isinstance(thing, tuple) and len(thing) == 2 and _is_layer(thing[0]):
        return _with_values(thing[0], thing[1], name)
    if isinstance(thing, PointCloud):
        return _of_cloud(thing)
    if isinstance(thing, Raster):
        return _of_raster(thing)
    if isinstance(thing, VoxelGrid):
        return _of_grid(thing)
    if isinstance(thing, VoxelMap):
        contents = contents_of(thing)
        return replace(_of_points(contents.points, contents.frame), up=contents.up)
    if isinstance(thing, Mesh):
        return _of_mesh(thing, name)
    if isinstance(thing, TSDFVolume):
        return _of_mesh(thing.mesh(), name)
    if _open3d_kind(thing) == "PointCloud":
        return _of_cloud(PointCloud.from_open3d(thing))
    if _open3d_kind(thing) == "TriangleMesh":
        return _of_open3d_mesh(thing, name)
    return _of_array(_as_array(thing, name), name)


def _open3d_kind(thing: Any) -> str:
    return type(thing).__name__ if library_of(thing) == "open3d" else ""


def _is_layer(item: Any) -> bool:
    """Return whether an item of a tuple or list could be a layer, and not one point or pose."""
    if isinstance(item, list | tuple):
        return bool(item) and np.shape(item[0]) in ((2,), (3,))
    shape = tuple(getattr(item, "shape", ()))
    return _is_object(item) or (len(shape) == 2 and shape != (4, 4))


def _is_object(thing: Any) -> bool:
    return isinstance(thing, _THINGS) or _open3d_kind(thing) in ("PointCloud", "TriangleMesh")


def _as_array(thing: Any, name: str) -> np.ndarray:
    refusal = f"{name!r} is a {type(thing).__name__}; {_EXPECTED}"
    if isinstance(thing, list | tuple) and thing and _is_layer(thing[0]):
        raise TypeError(f"{refusal}. Give each thing a layer of its own: show(*things)")
    for kind, remedy in (
        (os.PathLike, "Read the file first: show(vx.read(path))"),
        (str, "For a file: show(vx.read(path)); to colour by a name: show((cloud, name))"),
        (Mapping, "Give each thing a layer of its own: show(**things)"),
        (Registration, "Show the source that it moves: source.transformed(found.transform)"),
        (Odometry, "Show its parts: show(map=odometry.map, path=odometry.poses)"),
    ):
        if isinstance(thing, kind):
            raise TypeError(f"{refusal}. {remedy}")
    try:
        array = to_numpy(thing, repr(name))
    except ValueError as error:
        raise ValueError(f"{error}; {_EXPECTED}") from None
    if array.ndim == 0:
        raise TypeError(refusal)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name!r} has dtype {array.dtype}; {_EXPECTED}")
    return array


def _of_array(array: np.ndarray, name: str) -> Layer:
    if array.shape[-2:] == (4, 4) and array.ndim <= 3:
        return _of_poses(array.reshape(-1, 4, 4).astype(np.float64), name)
    if array.shape == (3,):  # one point
        array = array[None]
    if array.shape == (0,) or (array.ndim == 2 and array.shape[1] in (2, 3)):
        return _of_cloud(PointCloud(array))
    remedy = ""
    if array.ndim == 1:
        remedy = ". To colour points by these values, make them a pair: show((points, values))"
    elif array.shape[-2:] == (3, 4):
        remedy = ". If these are poses, give each a last row of [0, 0, 0, 1]"
    elif array.ndim == 2 and array.shape[0] in (2, 3):
        remedy = ". If each column is a point: show(array.T)"
    elif array.ndim == 2 and array.shape[1] > 3:
        remedy = ". If the first columns are x, y and z: show((array[:, :3], array[:, 3]))"
    elif array.ndim == 3 and array.shape[2] in (2, 3):
        remedy = ". For a batch: show(*batch); for an image of points: show(image.reshape(-1, 3))"
    raise ValueError(f"{name!r} has shape {array.shape}; {_EXPECTED}{remedy}")


def _of_poses(poses: np.ndarray, name: str) -> Layer:
    is_finite = np.isfinite(poses).all(axis=(1, 2))
    last_rows = poses[is_finite, 3]
    if (is_wrong := (np.abs(last_rows - (0, 0, 0, 1)) > 1e-3).any(axis=1)).any():
        raise ValueError(
            f"{name!r} has a 4 x 4 matrix whose last row is {last_rows[is_wrong][0].tolist()}; "
            "a pose has [0, 0, 0, 1] there, and its shift in the last column"
        )
    return Layer(np.where(is_finite[:, None], poses[:, :3, 3], np.nan), poses=poses)


def _of_points(points: np.ndarray, frame: Frame) -> Layer:
    paints: dict[str, Paint | None] = {ONE_COLOR: None}
    for axis, unit, column in reversed(list(zip("xyz", axis_units(frame), points.T, strict=False))):
        paints[axis] = Values(f"{axis} ({unit})", column)
    return Layer(points, frame, paints)


def _of_cloud(cloud: PointCloud) -> Layer:
    points = cloud.points.copy()
    if (withheld := is_withheld(cloud)).any():
        points[withheld] = np.nan
    layer = _of_points(points, Frame.of(cloud))
    paints = layer.paints | {
        name: Values(name, values, no_data_of(cloud, name))
        for name, values in cloud.attributes.items()
        if values.size
    }
    changes = {name: ChangeValues(change) for name, change in change_maps(cloud).items()}
    layer = replace(layer, paints=paints | changes, up=up_axis(cloud))
    if changes:
        return _starting_with(layer, *next(iter(changes.items())))
    if "colors" in paints and cloud["colors"].any():
        return _starting_with(layer, "colors", paints["colors"])
    return layer


def _starting_with(layer: Layer, name: str, paint: Paint | None) -> Layer:
    return replace(layer, paints={name: paint} | layer.paints | {name: paint})


def _with_name(layer: Layer, word: str, name: str) -> Layer:
    """`word` is an attribute, a coordinate or a colour."""
    if len(alike := spellings(word, layer.paints)) == 1:
        return _starting_with(layer, alike[0], layer.paints[alike[0]])
    if len(word) > 1 and is_color_like(word):
        return replace(_starting_with(layer, ONE_COLOR, None), color=to_hex(word))
    known = [each for each in layer.paints if each != ONE_COLOR]
    raise ValueError(
        f"{name!r} has no {word!r} to colour by; expected one of {known}, or a colour such as 'red'"
    )


def _with_values(thing: Any, given: Any, name: str) -> Layer:
    layer = layer_of(thing, name)
    if isinstance(given, str):
        return _with_name(layer, given, name)
    if isinstance(given, Raster):
        given = given.at(PointCloud(layer.points, crs=layer.frame.crs))
    elif _is_object(given):
        raise TypeError(
            f"{name!r} is a tuple of two things, where a tuple is (points, values). Give each a "
            "layer of its own: show(first, second)"
        )
    values = _checked_values(given, len(layer.points), f"the values of {name!r}")
    if values.ndim == 2:
        return _starting_with(layer, "values", Values(_meaning_of_rows(values), values))
    if values.dtype.kind in "iu":  # which may be labels or counts
        either: dict[str, Paint | None] = {
            "labels": Values("labels", values),
            "numbers": Values("", values).on_scale,
        }
        layer = replace(layer, paints=either | layer.paints)
    return _starting_with(layer, "values", Values("", values))


def _checked_values(given: Any, count: int, name: str) -> np.ndarray:
    expected = f"expected a number, a label or a colour for each of its {count:,} points"
    if isinstance(given, tuple) and given and np.ndim(given[0]) == 2:
        raise ValueError(f"{name} are a tuple of arrays; {expected}. Pass one of them")
    values = np.array(to_numpy(given, name))
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.dtype == object or values.shape[:1] != (count,):
        raise ValueError(f"{name} are {values.dtype} of shape {values.shape}; {expected}")
    is_vector = values.shape[1:] in ((3,), (4,)) and values.dtype.kind in "iuf"
    if values.ndim > 1 and not is_vector:
        raise ValueError(
            f"{name} have shape {values.shape}; {expected}. Pass one column, or for the scores "
            "of classes, values.argmax(1)"
        )
    return values


def _meaning_of_rows(values: np.ndarray) -> str:
    """Name three or four values for each point, as a cloud's attribute would be."""
    known = values[~missing_rows(values)]
    if (known >= 0).all():
        return "colors"
    lengths = np.linalg.norm(known, axis=1)
    return "normals" if np.allclose(lengths[lengths > 0], 1, atol=0.01) else "length"


def _of_grid(grid: VoxelGrid) -> Layer:
    frame, up = placing_of(grid)
    layer = _of_points(to_numpy(grid.centers, "centers").copy(), frame)
    counts = to_numpy(grid.counts, "counts").astype(np.float32)
    title = "points per voxel"
    layer = _starting_with(layer, title, Values(title, counts))
    return replace(layer, width=grid.voxel_size[0], up=up)


def _of_raster(raster: Raster) -> Layer:
    """Join the centres of the cells, with their values as heights."""
    raster.at(np.empty((0, 2)), device="host")  # refuses values that do not fit the bounds
    cells, step = cells_to_draw(raster.values, raster.no_data)
    (rows, columns), (west, _, _, north) = cells.shape, raster.bounds
    centers = np.empty((rows, columns, 3))
    centers[..., 0] = west + raster.resolution * (step * np.arange(columns) + 0.5)
    centers[..., 1] = north - raster.resolution * (step * np.arange(rows)[:, None] + 0.5)
    centers[..., 2] = cells.filled(np.nan)
    points, faces = centers.reshape(-1, 3), grid_faces(np.isfinite(centers[..., 2]))
    return Layer(
        points,
        Frame(raster.crs, scale_of_values(raster)),
        {"values": Values("", points[:, 2]), ONE_COLOR: None},
        faces=Faces(points, faces, MOST_FACES),
        note=f"one cell in {step} each way" if step > 1 else "",
    )


def _of_mesh(mesh: Mesh, name: str) -> Layer:
    try:
        cloud, faces = on_host(mesh)
    except ValueError as error:
        raise ValueError(f"{name!r} cannot be drawn: {error}") from None
    layer = _of_cloud(cloud)
    return replace(layer, faces=Faces(layer.points, faces.copy(), MOST_FACES), up=mesh.up)


def _of_open3d_mesh(mesh: Any, name: str) -> Layer:
    if hasattr(mesh, "to_legacy"):
        mesh = mesh.to_legacy()
    layer = _of_mesh(Mesh(np.asarray(mesh.vertices), np.asarray(mesh.triangles)), name)
    # Open3D's colours may have any range, which a `Mesh` would refuse.
    if (colors := np.array(mesh.vertex_colors)).any():
        return _starting_with(layer, "colors", Values("colors", colors))
    return layer
