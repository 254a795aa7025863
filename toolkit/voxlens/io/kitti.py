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
OTHER_WIDTHS = (3, 4, 5, 6, 7)
SAMPLE_BYTES = 16_000  # whole rows of either kind


def read(source: Source) -> Contents:
    names = source.columns or COLUMNS[source.suffix]
    dtypes = [FLOAT32] * len(names)
    targets = plan(names, dtypes, source.needs_z)
    rows, rest = divmod(source.size, FLOAT32.itemsize * len(names))
    if rest:
        raise ValueError(
            f"{source.size:,} bytes are not whole rows of {len(names)} float32 ({', '.join(names)})"
            ": the file is cut off, or has other columns, which columns= can name"
        )
    _check_content(source)
    return source.records(0, dtypes, rows, targets)


def _check_content(source: Source) -> None:
    """Any bytes read as floats, so look for the mix-ups that leave a trace."""
    sample = source.read_at(0, min(source.size, SAMPLE_BYTES), "the first rows")
    if len(sample) >= 32 and re.fullmatch(rb"[\t\r\n -~]+", sample):
        raise ValueError("the name says float32 rows, but the content is text; rename it to .txt")
    if source.columns is not None:
        return
    names, values = COLUMNS[source.suffix], np.frombuffer(sample, FLOAT32)
    other = ".pcd.bin" if source.suffix == ".bin" else ".bin"
    fits_both = len(sample) >= 400 and source.size % 80 == 0
    if fits_both and _ends_in_counts(values, len(COLUMNS[other])):
        raise ValueError(
            f"the rows seem to be {', '.join(COLUMNS[other])}; rename the file to end in "
            f"{other}, or pass columns="
        )
    widths = [w for w in OTHER_WIDTHS if w != len(names) and source.size % (4 * w) == 0]
    if widths and _is_interleaved(values.reshape(-1, len(names))):
        source.warnings.append(
            f"read as rows of {', '.join(names)}, but the intensities look like the y values, so "
            f"the rows may have {' or '.join(map(str, widths))} columns; name them with columns="
        )


def _is_interleaved(rows: np.ndarray) -> bool:
    """Cut at the wrong width, the second and fourth columns are one mixture of the true ones."""
    if len(rows) < 64:  # too few to tell
        return False
    y, intensity = np.sort(rows[:, 1]), np.sort(rows[:, 3])
    if _may_be_intensity(intensity) and not _may_be_intensity(y):
        return False
    # Kolmogorov and Smirnov's distance. Lasers that take turns keep it well above zero.
    both = np.concatenate([y, intensity])
    return bool(np.abs(y.searchsorted(both) - intensity.searchsorted(both)).max() < 0.4 * len(y))


def _may_be_intensity(values: np.ndarray) -> bool:
    """KITTI's run from 0 to 1, and nuScenes' are whole numbers."""
    with np.errstate(invalid="ignore"):
        return bool(values.min() >= 0 and (values.max() <= 1 or (values % 1 == 0).all()))


def _ends_in_counts(values: np.ndarray, width: int) -> bool:
    """Whether, in rows of this width, the last column is whole numbers and x is mostly not."""
    rows = values.reshape(-1, width)
    with np.errstate(invalid="ignore"):
        whole = rows == np.floor(rows)
    return bool(whole[:, -1].all() and whole[:, 0].mean() < 0.5)
