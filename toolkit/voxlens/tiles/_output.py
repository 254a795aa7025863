"""A job's output, which appears whole or not at all: one file, or a Parquet data set."""

import errno
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from voxlens.cloud import PointCloud
from voxlens.io import WRITTEN_SUFFIXES, write
from voxlens.voxels.streamed import Downsampled, Recipe

OUTPUT_SUFFIXES = (*WRITTEN_SUFFIXES, ".parquet")
ROWS_PER_PART = 2_000_000


def is_data_set(path: Path) -> bool:
    return path.name.lower().endswith(".parquet")


def check_output(output: Path, inputs: list[Path], overwrite: bool) -> None:
    """Refuses an output that cannot be written, before work that may take hours."""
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
        raise FileExistsError(
            f"{output} exists; pass --overwrite (in Python, overwrite=True) to replace it"
        )
    if is_data_set(output):
        from voxlens.tiles._parquet import check_replaceable

        check_replaceable(output)
    elif output.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(output))


@contextmanager
def leaving_no_empty_folder(folder: Path) -> Iterator[None]:
    """If the block fails, removes the folder and those of its parents that the block made."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        yield
    except BaseException:
        for path in made:
            with suppress(OSError):  # it is not empty, or was never made
                path.rmdir()
        raise


class Output(NamedTuple):
    """Where voxels go. `scratch` is the run's scratch folder, beside `path`."""

    path: Path
    scratch: Path
    overwrite: bool
    portable: bool

    def write(self, voxels: Downsampled, recipe: Recipe) -> None:
        if not is_data_set(self.path):
            return write(self.path, voxels.cloud, overwrite=self.overwrite, portable=self.portable)
        from voxlens.tiles._parquet import write_part

        starts = range(0, max(len(voxels.counts), 1), ROWS_PER_PART)
        with self.data_set(voxels.cloud, len(starts)) as folder:
            for number, start in enumerate(starts):
                rows = slice(start, start + ROWS_PER_PART)
                part = Downsampled(voxels.cloud[rows], voxels.counts[rows])
                write_part(folder, number, part, recipe)

    def data_set(self, schema: PointCloud, parts: int) -> AbstractContextManager[Path]:
        """A folder for the Parquet parts, which becomes the output once all are in it."""
        from voxlens.tiles._parquet import empty_table, replacing_data_set

        empty_table(schema, f"{self.path}: Parquet")  # which warns of what Parquet cannot hold
        return replacing_data_set(self.path, self.scratch, parts, overwrite=self.overwrite)
