"""Other libraries' ways to the arrays that `vx.read` returns. Each is told the file's layout."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import open3d
import pandas
import polars
import pyarrow
import pyarrow.csv
import pypcd4

Arrays = dict[str, np.ndarray]
RGB = ("red", "green", "blue")


def laspy_read(path: Path) -> Arrays:
    las = laspy.read(path)
    names = list(las.point_format.dimension_names)[3:]
    arrays = {name: np.ascontiguousarray(las[name]) for name in names if name not in RGB}
    if "red" in names:
        arrays["colors"] = np.column_stack([las[name] for name in RGB])
    return arrays | {"points": np.column_stack([las.x, las.y, las.z])}


def open3d_read(path: Path) -> Arrays:
    cloud = open3d.t.io.read_point_cloud(str(path)).point
    return {
        "points": cloud.positions.numpy(),
        "intensity": cloud.intensity.numpy()[:, 0],
        "colors": cloud.colors.numpy(),
    }


def pypcd4_read(path: Path) -> Arrays:
    records = pypcd4.PointCloud.from_path(path).pc_data
    blue, green, red, _ = records["rgb"].copy().view(np.uint8).reshape(-1, 4).T
    return _stacked([*(records[name] for name in ("x", "y", "z", "intensity")), red, green, blue])


def compress_pcd(path: Path, target: Path) -> Path:
    pypcd4.PointCloud.from_path(path).save(target, encoding=pypcd4.Encoding.BINARY_COMPRESSED)
    return target


def numpy_ply(path: Path) -> Arrays:
    with path.open("rb") as stream:
        while stream.readline() != b"end_header\n":
            pass
        records = np.fromfile(stream, "f4,f4,f4,f4,u1,u1,u1")
    return _stacked([records[name] for name in records.dtype.names])


def numpy_npz(path: Path) -> Arrays:
    with np.load(path) as archive:
        return {name: archive[name] for name in ("points", "intensity", "colors")}


def numpy_kitti(path: Path) -> Arrays:
    return _stacked(list(np.fromfile(path, np.float32).reshape(-1, 4).T))


def text_readers(
    delimiter: str, skip: int, points: Any, intensity: Any
) -> dict[str, Callable[[Path], Arrays]]:
    """Returns readers of rows of x, y and z, with intensity and colour if `intensity` is given."""
    kinds = [points, points, points]
    if intensity is not None:
        kinds += [intensity, np.uint8, np.uint8, np.uint8]
    dtypes = {f"c{i}": np.dtype(kind) for i, kind in enumerate(kinds)}

    def with_arrow(path: Path) -> Arrays:
        types = {name: pyarrow.from_numpy_dtype(dtype) for name, dtype in dtypes.items()}
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(skip_rows=skip, column_names=list(dtypes)),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(column_types=types),
        )
        return _stacked([column.to_numpy() for column in table.columns])

    schema = {name: polars.Series(np.empty(0, dtype)).dtype for name, dtype in dtypes.items()}

    def with_polars(path: Path) -> Arrays:
        table = polars.read_csv(
            path, has_header=False, skip_lines=skip, separator=delimiter, schema=schema
        )
        return _stacked([column.to_numpy() for column in table])

    def with_pandas(path: Path) -> Arrays:
        table = pandas.read_csv(
            path, sep=delimiter, skiprows=skip, names=list(dtypes), dtype=dtypes
        )
        return _stacked([table[name].to_numpy() for name in dtypes])

    return {"Arrow": with_arrow, "Polars": with_polars, "pandas": with_pandas}


def _stacked(columns: Sequence[np.ndarray]) -> Arrays:
    arrays = {"points": np.column_stack(columns[:3])}
    if len(columns) > 3:
        arrays["intensity"] = np.ascontiguousarray(columns[3])
    if len(columns) > 4:
        arrays["colors"] = np.column_stack(columns[4:])
    return arrays
