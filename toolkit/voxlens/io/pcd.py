"""PCL's PCD: ASCII, binary and compressed. Written as binary."""

import math
import struct
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.io import _columns
from voxlens.io._names import PADDING, normalise, plan
from voxlens.io._source import Block, Contents, Source, cut_off, row_slices, whole_number

KEYWORDS = {"VERSION", "FIELDS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS"}
TYPES = {"i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"}
IDENTITY_VIEWPOINT = [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]
MAX_VALUES_PER_POINT = 1 << 16
# The longest match of LZF turns 3 bytes into 264.
LZF_MAX_RATIO = 88
COMPRESSED_SIZES = struct.Struct("<II")  # the bytes of the block, packed and unpacked
SPELLINGS = _columns.SPELLINGS | {"normals": ("normal_x", "normal_y", "normal_z")}


class Header(NamedTuple):
    names: list[str]
    dtypes: list[np.dtype]
    points: int
    encoding: str
    viewpoint: list[float]


def read(source: Source) -> Contents:
    header = _read_header(source)
    start = source.stream.tell()
    names, dtypes, count = header.names, header.dtypes, header.points
    packed = next((i for i, name in enumerate(names) if _is_packed(name, dtypes[i])), None)
    if header.encoding == "ascii":
        from voxlens.io.text import declared_rows

        dtypes, blocks = declared_rows(source, start, source.size, names, dtypes, count, (), packed)
    elif header.encoding == "binary_compressed":
        blocks = _compressed(source, start, header) if count else iter(())
    if packed is not None:
        alpha = "alpha" if normalise(names[packed]) == "rgba" else PADDING
        names = [*names[:packed], "blue", "green", "red", alpha, *names[packed + 1 :]]
        dtypes = [*dtypes[:packed], *[np.dtype("u1")] * 4, *dtypes[packed + 1 :]]
    targets = plan(names, dtypes)

    if header.encoding == "binary":
        _check_binary_size(source, start + count * sum(dtype.itemsize for dtype in dtypes), count)
        contents = source.records(start, dtypes, count, targets)
    else:
        contents = Contents(count, targets, (_unpack(block, packed) for block in blocks))
    if header.viewpoint != IDENTITY_VIEWPOINT:
        contents.metadata["viewpoint"] = header.viewpoint
    return contents


def _read_header(source: Source) -> Header:
    entries: dict[str, list[str]] = {}
    for keyword, *words in source.header_lines(comments=("#",)):
        keyword = keyword.upper()
        if keyword not in KEYWORDS | {"DATA"} or keyword in entries:
            raise ValueError(f"not a PCD header: {keyword[:40]!r} is unknown or repeated")
        entries[keyword] = words
        if keyword == "DATA":
            break

    encoding = " ".join(entries["DATA"]).lower()
    if encoding not in ("ascii", "binary", "binary_compressed"):
        raise ValueError(f"DATA is {encoding[:40]!r}; expected ascii, binary or binary_compressed")
    names = entries.get("FIELDS", [])
    entries.setdefault("COUNT", ["1"] * len(names))
    for keyword in ("SIZE", "TYPE", "COUNT"):
        if len(entries.setdefault(keyword, [])) != len(names):
            raise ValueError(f"{keyword} has {len(entries[keyword])} entries, FIELDS {len(names)}")
    repeats = [whole_number(word, "an entry of COUNT") for word in entries["COUNT"]]
    if sum(repeats) > MAX_VALUES_PER_POINT:
        raise ValueError(f"COUNT is {repeats}; expected at most {MAX_VALUES_PER_POINT:,} values")
    names = list(compress(names, repeats))  # a field with COUNT 0 takes no room
    dtypes = []
    for kind, size, repeat in compress(
        zip(entries["TYPE"], entries["SIZE"], repeats, strict=True), repeats
    ):
        if kind.lower() + size not in TYPES:
            raise ValueError(f"there is no PCD type with TYPE {kind[:9]!r} and SIZE {size[:9]!r}")
        dtypes.append(np.dtype((f"<{kind.lower()}{size}", () if repeat == 1 else (repeat,))))

    viewpoint = entries.get("VIEWPOINT", IDENTITY_VIEWPOINT)
    return Header(names, dtypes, _point_count(entries), encoding, [float(v) for v in viewpoint])


def _point_count(entries: dict[str, list[str]]) -> int:
    width, height, points = (
        whole_number(" ".join(entries[keyword]), keyword) if keyword in entries else None
        for keyword in ("WIDTH", "HEIGHT", "POINTS")
    )
    if width is None:
        if points is None:
            raise ValueError("the header has neither POINTS nor WIDTH")
        return points
    grid = width * (1 if height is None else height)
    if points not in (None, grid):
        raise ValueError(f"the header claims {points:,} POINTS, but WIDTH x HEIGHT is {grid:,}")
    return grid


def _is_packed(name: str, dtype: np.dtype) -> bool:
    return normalise(name) in ("rgb", "rgba") and dtype.itemsize == 4 and not dtype.shape


def _unpack(block: Block, packed: int | None) -> Block:
    """A packed colour's bits are blue, green, red and alpha, whatever type it is declared as."""
    if packed is None:
        return block
    channels = np.ascontiguousarray(block[packed]).view(np.uint8).reshape(-1, 4)
    return [*block[:packed], *channels.T, *block[packed + 1 :]]


def _check_binary_size(source: Source, end: int, points: int) -> None:
    if end > source.size:
        raise cut_off(f"{points:,} points", end, source.size)
    # PCL pads its files with zeros, by up to a page of memory.
    surplus = source.size - end
    if surplus > 1 << 16 or source.read_at(end, surplus, "the padding").strip(b"\0\r\n"):
        raise ValueError(f"the header claims {points:,} points, but {surplus:,} more bytes follow")


def _compressed(source: Source, start: int, header: Header) -> Iterator[Block]:
    """One LZF block holds all of the first field, then all of the second, and so on."""
    packed_size, size = source.unpack(COMPRESSED_SIZES, start, "the compressed sizes")
    widths = [dtype.itemsize for dtype in header.dtypes]
    if size != header.points * sum(widths):  # PCL leaves padding out of compressed data
        widths = [0 if n == PADDING else w for n, w in zip(header.names, widths, strict=True)]
    if size != header.points * sum(widths) or size > packed_size * LZF_MAX_RATIO:
        raise ValueError(
            f"the header claims {header.points:,} points of {sum(widths)} bytes, but the data is "
            f"{packed_size:,} bytes that unpack to {size:,}"
        )

    def blocks() -> Iterator[Block]:
        import lzf

        offset = start + COMPRESSED_SIZES.size
        data = lzf.decompress(source.read_at(offset, packed_size, "the compressed points"), size)
        if data is None or len(data) != size:
            raise ValueError(f"the compressed data is damaged: it is not {size:,} bytes unpacked")
        starts = np.cumsum([0, *widths]) * header.points
        # Absent padding still needs a column of the right length; its values are never read.
        columns = [
            np.frombuffer(data, dtype if width else "u1", header.points, at if width else 0)
            for dtype, width, at in zip(header.dtypes, widths, starts, strict=False)
        ]
        for rows in row_slices(header.points, sum(widths)):
            yield [column[rows] for column in columns]

    return blocks()


def encode(cloud: PointCloud) -> _columns.Encoded:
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
    entries: dict[str, list] = {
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

    def header(count: int) -> bytes:
        counted = entries | {"WIDTH": [count], "POINTS": [count]}
        lines = (f"{keyword} {' '.join(map(str, words))}\n" for keyword, words in counted.items())
        return f"# .PCD v0.7 - Point Cloud Data file format\n{''.join(lines)}".encode()

    return _columns.as_records(header, columns, dtypes, losses)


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
