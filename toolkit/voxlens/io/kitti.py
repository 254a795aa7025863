"""KITTI's `.bin` and nuScenes' `.pcd.bin`: rows of float32 and nothing else.

Nothing in a file says how wide a row is, so a sample of its values is tested against other widths.
"""

import re

import numpy as np

from voxlens.io._names import numbered, plan
from voxlens.io._source import Contents, Source

FLOAT32 = np.dtype("<f4")
COLUMNS = {
    ".bin": ["x", "y", "z", "intensity"],
    ".pcd.bin": ["x", "y", "z", "intensity", "ring"],
}
USUAL_WIDTHS, MAX_WIDTH = (3, 4, 5, 6, 7), 18
# The sample is stretches of rows from all over the file.
STRETCHES, STRETCH_ROWS = 4, 64
BINS = 8
# A difference in chi-squared that chance does not give.
SIGNIFICANT = 25
# Fewer rows may have columns that are alike by chance.
ENOUGH_ROWS = 64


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
    _check_content(source, len(names), targets[0].sources)
    return source.records(0, dtypes, rows, targets)


def _check_content(source: Source, width: int, axes: tuple[int, ...]) -> None:
    """Any bytes read as floats, so look for the mix-ups that leave a trace."""
    start = source.read_at(0, min(source.size, 4096), "the first rows")
    if len(start) >= 32 and re.fullmatch(rb"[\t\r\n -~]+", start):
        raise ValueError("the name says float32 rows, but the content is text; rename it to .txt")
    numbers, rows = _sample(source, width)
    with np.errstate(all="ignore"):  # other bytes may be signalling NaNs
        if _is_another_type(rows[:, axes]):
            raise ValueError(
                "the values do not seem to be float32. columns= cannot name a type, so load them "
                "with np.fromfile(path, dtype), and give their rows to vx.PointCloud"
            )
        if source.columns is not None:
            return
        widths = _other_widths(numbers, rows, source.size)
    if not widths:
        return
    names = COLUMNS[source.suffix]
    example = numbered("xyz"[: widths[0]], widths[0])
    advice = f"name them, as in columns={example}"
    for suffix, others in COLUMNS.items():
        if widths[0] == len(others):
            advice += f", or if they are {', '.join(others)}, rename the file to end in {suffix}"
    raise ValueError(
        f"the rows may have {' or '.join(map(str, widths))} columns, rather than the {width} of "
        f"{', '.join(names)}; {advice}"
    )


def _sample(source: Source, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of some rows from all over the file, and those rows."""
    row_bytes = width * FLOAT32.itemsize
    count = source.size // row_bytes
    length = min(STRETCH_ROWS, count) if count >= STRETCHES * STRETCH_ROWS else count
    firsts = range(0, count - length + 1, max(count // STRETCHES, length))
    data = b"".join(source.read_at(at * row_bytes, length * row_bytes, "the rows") for at in firsts)
    numbers = np.add.outer(firsts, np.arange(length)).ravel()
    return numbers, np.frombuffer(data, FLOAT32).reshape(-1, width)


def _is_another_type(points: np.ndarray) -> bool:
    """Whether many values are absurd, as doubles and integers are when read as float32."""
    sizes = np.abs(points)
    # Some programs mark a missing point with the greatest float32.
    absurd = ((sizes > 1e15) & (sizes < 3e38)) | ((sizes > 0) & (sizes < 1e-35))
    return bool(absurd.mean() > 0.05)


def _other_widths(numbers: np.ndarray, rows: np.ndarray, size: int) -> list[int]:
    """The widths that the file may have in place of that of `rows`; none if that one is right.

    At the right width each column has values of its own. At a wrong one, each is a mixture.
    """
    width = rows.shape[1]
    places = np.add.outer(numbers * width, np.arange(width)).ravel()
    edges = np.sort(rows, axis=None)[np.arange(1, BINS) * rows.size // BINS]
    bins = edges.searchsorted(rows.ravel())
    # The usual file is settled quickly. Only the width or a multiple fits better than its divisors.
    by_divisor = max((_fit(places, bins, n) for n in range(2, width) if width % n == 0), default=0)
    divides = _fit(places, bins, width) > max(by_divisor, 0) + SIGNIFICANT
    if divides and not any(_alternate(numbers, rows, turns) for turns in (2, 3)):
        return []
    possible = [other for other in range(2, MAX_WIDTH + 1) if size % (4 * other) == 0]
    fits = {other: _fit(places, bins, other) for other in possible}
    best = max(fits, key=fits.__getitem__)
    if fits[best] > max(fits[width], 0) + SIGNIFICANT:
        # Lasers that take turns make a multiple of the right width fit up to twice as well.
        likely = [n for n in possible if best % n == 0 and fits[n] > fits[best] / 2.2]
        return [] if width in likely else [n for n in likely if n > 2] or likely
    if fits[width] > 0 or len(rows) < ENOUGH_ROWS:
        return []
    # All columns are alike, so nothing tells the possible widths apart.
    return [other for other in possible if other != width and other in USUAL_WIDTHS]


def _alternate(numbers: np.ndarray, rows: np.ndarray, turns: int) -> bool:
    """Whether every second or third row looks like the attributes of a longer row, and no point.

    Colours, normals and labels are at most 1, or whole. Rows of zeros are missing returns instead.
    """
    sizes = np.abs(rows[numbers % turns == turns - 1, :3]).T.copy()
    are_attributes = (sizes <= 1).all(axis=1) | (sizes == np.floor(sizes)).all(axis=1)
    return bool(are_attributes.sum() > 1 and sizes.any())


def _fit(places: np.ndarray, bins: np.ndarray, width: int) -> float:
    """Pearson's chi-squared of column against size of value, less twice its degrees of freedom."""
    counts = np.bincount(places % width * BINS + bins, minlength=width * BINS).reshape(width, BINS)
    expected = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / len(bins)
    chi_squared = ((counts - expected) ** 2 / expected).sum(where=expected > 0)
    return float(chi_squared) - 2 * (width - 1) * (BINS - 1)
