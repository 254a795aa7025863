"""PLY: the vertices of a cloud or a mesh, in ASCII or either byte order. Written as binary."""

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud
from voxlens.io import _columns
from voxlens.io._names import plan
from voxlens.io._source import BLOCK_BYTES, Block, Contents, Source, cut_off, whole_number

CODES = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]
NAMES = ["char", "uchar", "short", "ushort", "int", "uint", "float", "double"]
TYPES = dict(zip(NAMES, CODES, strict=True))
TYPES |= {np.dtype(code).name: code for code in (*CODES, "i8", "u8", "f2")} | {"bool": "u1"}
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    length: np.dtype | None  # for a list, the type of its length


class Element(NamedTuple):
    name: str
    rows: int
    properties: list[Property]

    @property
    def lists(self) -> list[int]:
        return [i for i, prop in enumerate(self.properties) if prop.length is not None]


def read(source: Source) -> Contents:
    encoding, elements = _read_header(source)
    found = [element for element in elements if element.name.lower() == "vertex"]
    if len(found) != 1:
        raise ValueError(f"the elements are {[e.name for e in elements]}; expected one 'vertex'")
    [vertices] = found
    names = [prop.name for prop in vertices.properties if prop.length is None]
    dtypes = [prop.dtype for prop in vertices.properties if prop.length is None]
    targets = plan(names, dtypes)
    if vertices.lists:
        lists = ", ".join(repr(vertices.properties[i].name) for i in vertices.lists)
        source.warnings.append(f"the vertices' list properties are not read: {lists}")
    start, end = _locate(source, elements, vertices, encoding == "ascii")

    if encoding == "ascii":
        from voxlens.io.text import declared_rows

        rows = vertices.rows
        dtypes, blocks = declared_rows(source, start, end, names, dtypes, rows, vertices.lists)
        return Contents(rows, plan(names, dtypes), blocks)
    if vertices.lists:
        return Contents(vertices.rows, targets, _between_lists(source, start, vertices))
    return source.records(start, dtypes, vertices.rows, targets)


def encode(cloud: PointCloud, later_elements: str = "") -> _columns.Encoded:
    losses = _columns.context_losses(cloud)
    columns = _columns.coordinates(cloud)
    columns += _columns.flat_columns(cloud.attributes, losses, legal=_columns.one_word)
    dtypes = [_dtype(column, losses) for column in columns]
    properties = "".join(
        f"property {NAMES[CODES.index(dtype.str[1:])]} {column.name}\n"
        for column, dtype in zip(columns, dtypes, strict=True)
    )
    start = "ply\nformat binary_little_endian 1.0\nelement vertex"
    end = f"{properties}{later_elements}end_header\n"
    return _columns.as_records(
        lambda count: f"{start} {count}\n{end}".encode(), columns, dtypes, losses
    )


def write_mesh(stream: IO[bytes], vertices: PointCloud, faces: np.ndarray) -> list[str]:
    """Returns what PLY cannot hold."""
    encoded = encode(
        vertices, f"element face {len(faces)}\nproperty list uchar int vertex_indices\n"
    )
    stream.write(encoded.header(len(vertices)))
    encoded.write_rows(stream)
    lengths = _columns.Column("length", np.broadcast_to(np.uint8(3), len(faces)))
    columns = [lengths, _columns.Column("vertex_indices", faces)]
    _columns.write_records(stream, columns, np.dtype("u1, (3,)<i4"))
    return encoded.losses


def _dtype(column: _columns.Column, losses: list[str]) -> np.dtype:
    """PLY has no 64-bit integers, so they take the first type that holds their values."""
    dtype = _columns.storage_dtype(column.values)
    if dtype.str[1:] in CODES:
        return dtype
    for narrower in (np.dtype("<i4"), np.dtype("<u4")):
        if _columns.fits(column.values, np.iinfo(narrower).min, np.iinfo(narrower).max):
            return narrower
    exact = _columns.fits(column.values, -(2**53), 2**53)
    losses.append(
        f"the 64-bit integers of {column.name!r} (they become "
        f"{'doubles of equal value' if exact else 'rounded doubles'})"
    )
    return np.dtype("<f8")


def _locate(
    source: Source, elements: list[Element], vertices: Element, is_text: bool
) -> tuple[int, int]:
    """The vertices' start and end. All elements are measured, to find a wrong count."""
    stored = [e for e in elements if e is vertices or (e.rows and e.properties)]
    at = source.stream.tell()
    for element in stored:
        if not is_text:
            end = _binary_end(source, at, element)
        elif element is vertices and element is stored[-1]:
            end = source.size  # parsing them counts them
        else:
            from voxlens.io.text import skip_rows

            end = skip_rows(source, at, element.rows, element.name)
        if element is vertices:
            span = at, end
        at = end
    surplus = source.size - at
    # Some writers end binary data with a line break.
    if surplus > (4096 if is_text else 2) or source.read_at(at, surplus, "the end").strip():
        raise ValueError(
            f"the header claims {vertices.rows:,} vertices, but {surplus:,} bytes follow "
            "the last element"
        )
    return span


def _between_lists(source: Source, start: int, vertices: Element) -> Iterator[Block]:
    for data, starts, _ in _walk(source, start, vertices):
        raw = np.frombuffer(data, np.uint8)
        yield [
            raw[starts[:, [i]] + np.arange(prop.dtype.itemsize)].view(prop.dtype)[:, 0]
            for i, prop in enumerate(vertices.properties)
            if prop.length is None
        ]


def _read_header(source: Source) -> tuple[str, list[Element]]:
    """The encoding and the elements. The stream is left at the first of them."""
    lines = source.header_lines(comments=("comment", "obj_info"))
    if [word.lower() for word in next(lines)] != ["ply"]:
        raise ValueError("not a PLY file: it does not begin with 'ply'")
    encoding = ""
    elements: list[Element] = []

    def dtype(name: str) -> np.dtype:
        if name not in TYPES:
            raise ValueError(f"there is no PLY type {name[:40]!r}")
        return np.dtype(BYTE_ORDERS[encoding] + TYPES[name])

    for words in lines:
        match words:
            case ["format", name, _] if name in BYTE_ORDERS and not encoding:
                encoding = name
            case ["element", name, count] if encoding:
                elements.append(Element(name, whole_number(count, f"the count of {name!r}"), []))
            case ["property", "list", length, kind, name] if elements and dtype(length).kind != "f":
                elements[-1].properties.append(Property(name, dtype(kind), dtype(length)))
            case ["property", kind, *name] if elements and name:
                elements[-1].properties.append(Property(" ".join(name), dtype(kind), None))
            case ["end_header"] if encoding:
                break
            case _:
                raise ValueError(f"the header line {' '.join(words)[:80]!r} is not valid PLY")
    return encoding, elements


def _binary_end(source: Source, start: int, element: Element) -> int:
    least = sum(
        (prop.dtype if prop.length is None else prop.length).itemsize for prop in element.properties
    )
    end = start + element.rows * least
    if end > source.size:
        raise cut_off(f"{element.rows:,} rows of {element.name!r}", end, source.size)
    if element.lists:
        for _, _, end in _walk(source, start, element):  # noqa: B007
            pass
    return end


def _walk(source: Source, at: int, element: Element) -> Iterator[tuple[bytes, np.ndarray, int]]:
    """Blocks of rows that hold lists: the bytes, where each property starts, and the file offset.

    Rows are as long as their lists, so each has to be visited to find the next.
    """
    left, wanted = element.rows, BLOCK_BYTES
    while left:
        data = source.read_at(at, min(wanted, source.size - at), element.name)
        starts, used = _equal_rows(data, element, left) or _unequal_rows(data, element, left)
        if not used:
            if at + len(data) == source.size:
                raise ValueError(f"the file is cut off: {left:,} rows of {element.name!r} are lost")
            wanted *= 2
            continue
        left -= len(starts)
        at += used
        yield data, starts, at


def _equal_rows(data: bytes, element: Element, limit: int) -> tuple[np.ndarray, int] | None:
    """As `_unequal_rows` but quick, if all lists are as long as in the first row, or else None."""
    first, size = _unequal_rows(data, element, 1)
    if not size:
        return None
    rows = min(limit, len(data) // size)
    for prop, offset in zip(element.properties, first[0], strict=True):
        if prop.length is not None:
            lengths: np.ndarray = np.ndarray(rows, prop.length, data, offset, (size,))
            if (lengths != lengths[0]).any():
                return None
    return np.add.outer(np.arange(0, rows * size, size), first[0]), rows * size


def _unequal_rows(data: bytes, element: Element, limit: int) -> tuple[np.ndarray, int]:
    """The offset of each property in each whole row of `data`, and the bytes that those take."""
    steps = [
        (prop.dtype.itemsize, None if prop.length is None else _unsigned(prop.length))
        for prop in element.properties
    ]
    starts, used, rows = [], 0, 0
    while rows < limit:
        at = used
        for size, length in steps:
            starts.append(at)
            if length is None:
                at += size
            elif at + length.size <= len(data):
                at += length.size + size * length.unpack_from(data, at)[0]
            else:
                at = len(data) + 1
        if at > len(data):
            break
        used, rows = at, rows + 1
    return np.array(starts[: rows * len(steps)], np.intp).reshape(rows, len(steps)), used


def _unsigned(dtype: np.dtype) -> struct.Struct:
    """Reads a list's length as unsigned, so that a negative one is too long for the file."""
    order = ">" if dtype.str[0] == ">" else "<"
    return struct.Struct(order + {1: "B", 2: "H", 4: "I", 8: "Q"}[dtype.itemsize])
