"""PLY: the vertices of a cloud or a mesh, in ASCII or either byte order."""

from collections.abc import Iterator

import numpy as np

from voxlens.io._lines import skip_rows
from voxlens.io._names import plan
from voxlens.io._ply_elements import Element, binary_end, read_header, walk
from voxlens.io._source import Block, Contents, Source, fixed_records, record_dtype


def count(source: Source) -> int:
    return _vertices(read_header(source)[1]).count


def read(source: Source) -> Contents:
    encoding, elements = read_header(source)
    vertices = _vertices(elements)
    names = [prop.name for prop in vertices.scalars]
    dtypes = [prop.dtype for prop in vertices.scalars]
    targets = plan(names, dtypes)
    if vertices.lists:
        lists = ", ".join(repr(prop.name) for prop in vertices.lists)
        source.warnings.append(f"the vertices' list properties are not read: {lists}")
    start, end = _locate(source, elements, vertices, encoding == "ascii")

    if encoding == "ascii":
        from voxlens.io._table import declared_rows

        lists_at = [i for i, prop in enumerate(vertices.properties) if prop.length is not None]
        blocks = declared_rows(source, start, end, names, dtypes, vertices.count, lists_at)
        return Contents(vertices.count, targets, blocks)
    if vertices.lists:
        return Contents(vertices.count, targets, _between_lists(source, start, vertices))
    return fixed_records(source, start, record_dtype(dtypes), vertices.count, targets)


def _vertices(elements: list[Element]) -> Element:
    found = [element for element in elements if element.name.lower() == "vertex"]
    if len(found) != 1:
        raise ValueError(f"the elements are {[e.name for e in elements]}; expected one 'vertex'")
    return found[0]


def _locate(
    source: Source, elements: list[Element], vertices: Element, is_text: bool
) -> tuple[int, int]:
    """Where the vertices lie. All elements are measured, since only the total shows a bad count."""
    stored = [e for e in elements if e is vertices or (e.count and e.properties)]
    at = source.stream.tell()
    for element in stored:
        if not is_text:
            end = binary_end(source, at, element)
        elif element is vertices and element is stored[-1]:
            end = source.size  # parsing them counts them
        else:
            end = skip_rows(source, at, element.count, element.name)
        if element is vertices:
            span = at, end
        at = end
    surplus = source.size - at
    # Some writers end binary data with a line break.
    if surplus > (4096 if is_text else 2) or source.read_at(at, surplus, "the end").strip():
        raise ValueError(
            f"the header claims {vertices.count:,} vertices, but {surplus:,} bytes follow "
            "the last element"
        )
    return span


def _between_lists(source: Source, start: int, vertices: Element) -> Iterator[Block]:
    for data, starts, _ in walk(source, start, vertices):
        raw = np.frombuffer(data, np.uint8)
        yield [
            raw[starts[:, [i]] + np.arange(prop.dtype.itemsize)].view(prop.dtype)[:, 0]
            for i, prop in enumerate(vertices.properties)
            if prop.length is None
        ]
