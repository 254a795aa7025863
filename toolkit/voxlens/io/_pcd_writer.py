"""Writes binary PCD."""

import math
from typing import IO

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.io import _columns
from voxlens.io._pcd import IDENTITY_VIEWPOINT, MAX_VALUES_PER_POINT

SPELLINGS = _columns.SPELLINGS | {"normals": ("normal_x", "normal_y", "normal_z")}


def write(stream: IO[bytes], cloud: PointCloud, suffix: str) -> list[str]:
    losses = _columns.context_losses(cloud, kept=frozenset({"viewpoint"}))
    attributes = dict(cloud.attributes)
    columns = _columns.coordinates(cloud) + _take_packed_colors(attributes)
    columns += _columns.flat_columns(
        attributes,
        losses,
        legal=_columns.one_word,
        spellings=SPELLINGS,
        reserved=frozenset({"rgb", "rgba"}),
        keep_rows=True,
    )
    dtypes = [_columns.storage_dtype(column.values) for column in columns]
    repeats = [math.prod(column.values.shape[1:]) for column in columns]
    if sum(repeats) > MAX_VALUES_PER_POINT:
        raise ValueError(f"a point has {sum(repeats):,} values; at most {MAX_VALUES_PER_POINT:,}")
    viewpoint = np.ravel(cloud.metadata.get("viewpoint", IDENTITY_VIEWPOINT)).astype(float)
    header: dict[str, list] = {
        "VERSION": ["0.7"],
        "FIELDS": [column.name for column in columns],
        "SIZE": [dtype.itemsize for dtype in dtypes],
        "TYPE": [dtype.kind.upper() for dtype in dtypes],
        "COUNT": repeats,
        "WIDTH": [len(cloud)],
        "HEIGHT": [1],
        "VIEWPOINT": [str(value).removesuffix(".0") for value in viewpoint],
        "POINTS": [len(cloud)],
        "DATA": ["binary"],
    }
    stream.write(b"# .PCD v0.7 - Point Cloud Data file format\n")
    for keyword, words in header.items():
        stream.write(f"{keyword} {' '.join(map(str, words))}\n".encode())
    _columns.write_records(stream, columns, dtypes)
    return losses


def _take_packed_colors(attributes: dict[str, np.ndarray]) -> list[_columns.Column]:
    """PCL and Open3D only show colours that are packed into one word, which holds 8-bit ones."""
    colors, alpha = attributes.get("colors"), attributes.get("alpha")
    if colors is None or colors.dtype != np.uint8 or colors.shape[1:] != (3,):
        return []
    packed = np.zeros((len(colors), 4), np.uint8)
    packed[:, :3] = attributes.pop("colors")[:, ::-1]
    if alpha is None or alpha.dtype != np.uint8 or alpha.ndim != 1:
        return [_columns.Column("rgb", packed.view("<f4")[:, 0])]
    packed[:, 3] = attributes.pop("alpha")
    return [_columns.Column("rgba", packed.view("<u4")[:, 0])]
