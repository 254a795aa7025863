"""KITTI's `.bin` and nuScenes' `.pcd.bin`: rows of float32 and nothing else."""

import re

import numpy as np

from voxlens.io._names import plan
from voxlens.io._source import Contents, Source

FLOAT32 = np.dtype("<f4")
COLUMNS = {
    ".bin": ["x", "y", "z", "intensity"],
    ".pcd.bin": ["x", "y", "z", "intensity", "ring"],
}
SAMPLE_BYTES = 4000  # whole rows of either kind


def read(source: Source) -> Contents:
    names = source.columns or COLUMNS[source.suffix]
    dtypes = [FLOAT32] * len(names)
    targets = plan(names, dtypes)
    rows, rest = divmod(source.size, FLOAT32.itemsize * len(names))
    if rest:
        raise ValueError(
            f"{source.size:,} bytes are not whole rows of {len(names)} float32 ({', '.join(names)})"
            ": the file is cut off, or has other columns, which columns= can name"
        )
    _check_content(source)
    return source.records(0, dtypes, rows, targets)


def _check_content(source: Source) -> None:
    """Any bytes read as floats, so look for the two mix-ups that leave a trace."""
    sample = source.read_at(0, min(source.size, SAMPLE_BYTES), "the first rows")
    if len(sample) >= 32 and re.fullmatch(rb"[\t\r\n -~]+", sample):
        raise ValueError("the name says float32 rows, but the content is text; rename it to .txt")
    if source.columns is None and len(sample) >= 400 and source.size % 80 == 0:
        other = ".pcd.bin" if source.suffix == ".bin" else ".bin"
        values = np.frombuffer(sample, FLOAT32)
        if _ends_in_counts(values, len(COLUMNS[other])):
            raise ValueError(
                f"the rows seem to be {', '.join(COLUMNS[other])}; rename the file to end in "
                f"{other}, or pass columns="
            )


def _ends_in_counts(values: np.ndarray, width: int) -> bool:
    """Whether, in rows of this width, the last column is whole numbers and x is mostly not."""
    rows = values.reshape(-1, width)
    with np.errstate(invalid="ignore"):
        whole = rows == np.floor(rows)
    return bool(whole[:, -1].all() and whole[:, 0].mean() < 0.5)
