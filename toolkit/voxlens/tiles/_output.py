"""A job's output, which appears whole or not at all: one file, or a Parquet data set."""

import errno
import os
from pathlib import Path

from voxlens.io import WRITTEN_SUFFIXES, write
from voxlens.voxels.streamed import Downsampled, Recipe

OUTPUT_SUFFIXES = (*WRITTEN_SUFFIXES, ".parquet")
ROWS_PER_PART = 2_000_000


def is_data_set(path: Path) -> bool:
    return path.name.lower().endswith(".parquet")


def check_output(output: Path, inputs: list[Path], overwrite: bool) -> None:
    """Before the work, which may take hours. Writing checks again."""
    folder = output.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"{output}: there is no folder {folder}")
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(folder))
    if not output.exists():
        return
    if any(map(output.samefile, inputs)):
        raise ValueError(f"{output} is one of the inputs; choose another name")
    if not overwrite:
        raise FileExistsError(f"{output} exists; pass --overwrite to replace it")
    if is_data_set(output):
        from voxlens.tiles._parquet import check_replaceable

        check_replaceable(output)
    elif output.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(output))


def write_voxels(
    path: Path, scratch: Path, voxels: Downsampled, recipe: Recipe, overwrite: bool, portable: bool
) -> None:
    if not is_data_set(path):
        return write(path, voxels.cloud, overwrite=overwrite, portable=portable)
    from voxlens.tiles._parquet import empty_table, replacing_data_set, write_part

    empty_table(voxels.cloud, f"{path}: Parquet")
    starts = range(0, max(len(voxels.counts), 1), ROWS_PER_PART)
    with replacing_data_set(path, scratch, len(starts), overwrite=overwrite) as folder:
        for number, start in enumerate(starts):
            rows = slice(start, start + ROWS_PER_PART)
            write_part(folder, number, Downsampled(voxels.cloud[rows], voxels.counts[rows]), recipe)
