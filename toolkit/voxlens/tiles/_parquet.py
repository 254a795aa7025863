"""Voxels as tables, and a folder of Parquet files that appears whole or not at all."""

import errno
import json
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from voxlens.cloud import PointCloud
from voxlens.io import flat_columns, replacing
from voxlens.runtime import users_stacklevel
from voxlens.voxels.streamed import Downsampled, Recipe

FORMAT_VERSION = 1
_PART = re.compile(r"part-\d{6,}\.parquet")


def as_table(voxels: Downsampled, losses: list[str]) -> pa.Table:
    """Each attribute that gets no column, or one of another name, is described in `losses`."""
    cloud, reserved = voxels.cloud, frozenset({"count"})
    columns = [*zip("xyz", cloud.points.T, strict=False), ("count", voxels.counts)]
    columns += flat_columns(cloud.attributes, losses, legal=str, reserved=reserved, kinds="biufU")
    return pa.table({name: v.astype(v.dtype.newbyteorder("="), copy=False) for name, v in columns})


def empty_table(schema: PointCloud, holder: str) -> pa.Table:
    """A table with the voxels' columns and no rows. Warns of the attributes that it loses."""
    losses: list[str] = []
    table = as_table(Downsampled(schema[:0], np.empty(0, np.int64)), losses)
    if losses:
        warnings.warn(f"{holder} cannot hold {'; '.join(losses)}", stacklevel=users_stacklevel())
    return table


def write_part(folder: Path, number: int, voxels: Downsampled, recipe: Recipe) -> None:
    about = {"version": FORMAT_VERSION, **recipe._asdict(), "crs": voxels.cloud.crs}
    table = as_table(voxels, []).replace_schema_metadata({"voxlens": json.dumps(about)})
    # A worker that was given up for dead may still be writing the same part.
    with replacing(folder / f"part-{number:06}.parquet") as stream:
        pq.write_table(table, stream)


def check_replaceable(path: Path) -> None:
    """Replacing a folder deletes what is in it, so it has to be one that was written here."""
    if path.is_dir() and (foreign := [p.name for p in path.iterdir() if not _is_part(p)]):
        raise FileExistsError(
            f"{path} holds {min(foreign)!r}, which voxlens did not write; remove it or choose "
            "another name"
        )


@contextmanager
def replacing_data_set(path: Path, scratch: Path, parts: int, *, overwrite: bool) -> Iterator[Path]:
    """A folder in `scratch`, which takes the name `path` once the block has put `parts` in it."""
    target, partial, old = path.resolve(), scratch / "new", scratch / "old"
    partial.mkdir()
    try:
        yield partial
        for leftover in partial.glob(".voxlens-*"):  # of workers that were killed
            leftover.unlink()
        if (found := sum(map(_is_part, partial.iterdir()))) != parts:
            raise OSError(
                f"{path}: {found} of {parts} parts arrived; expected a shared file system"
            )
        if target.exists():
            if not overwrite:
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
            check_replaceable(target)
            target.rename(old)
        partial.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)


def _is_part(path: Path) -> bool:
    return bool(_PART.fullmatch(path.name)) and path.is_file()
