"""A PLY header, and finding where each of its elements ends."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from voxlens.io._source import BLOCK_BYTES, Source, cut_off, whole_number

TYPE_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
TYPES = {name: code for code, name in TYPE_NAMES.items()} | {
    np.dtype(code).name: code for code in (*TYPE_NAMES, "i8", "u8", "f2")
}
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    length: np.dtype | None  # for a list, the type of its length


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def scalars(self) -> list[Property]:
        return [prop for prop in self.properties if prop.length is None]

    @property
    def lists(self) -> list[Property]:
        return [prop for prop in self.properties if prop.length is not None]


def read_header(source: Source) -> tuple[str, list[Element]]:
    """The encoding and the elements. The stream is left at the first of them."""
    lines = source.header_lines(comments=(b"comment", b"obj_info"))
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
                elements.append(Element(name, whole_number(count, f"the count of {name!r}")))
            case ["property", "list", length, kind, name] if elements and dtype(length).kind != "f":
                elements[-1].properties.append(Property(name, dtype(kind), dtype(length)))
            case ["property", kind, *name] if elements and name:
                elements[-1].properties.append(Property(" ".join(name), dtype(kind), None))
            case ["end_header"] if encoding:
                break
            case _:
                raise ValueError(f"the header line {' '.join(words)[:80]!r} is not valid PLY")
    return encoding, elements


def binary_end(source: Source, start: int, element: Element) -> int:
    least = sum(
        (prop.dtype if prop.length is None else prop.length).itemsize for prop in element.properties
    )
    end = start + element.count * least
    if end > source.size:
        raise cut_off(f"{element.count:,} rows of {element.name!r}", end, source.size)
    if element.lists:
        for _, _, end in walk(source, start, element):  # noqa: B007
            pass
    return end


def walk(source: Source, at: int, element: Element) -> Iterator[tuple[bytes, np.ndarray, int]]:
    """Blocks of rows that hold lists: the bytes, where each property starts, and the file offset.

    Rows are as long as their lists, so each has to be visited to find the next.
    """
    left, wanted = element.count, BLOCK_BYTES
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
    """Most meshes are all triangles, which one comparison for each list confirms."""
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
    """A negative length then reads as too long for the file, and cannot walk backwards."""
    order = ">" if dtype.str[0] == ">" else "<"
    return struct.Struct(order + {1: "B", 2: "H", 4: "I", 8: "Q"}[dtype.itemsize])
