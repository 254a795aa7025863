"""COPC's octree, which tells where each compressed chunk's points lie."""

import struct

from voxlens.cloud import Bounds
from voxlens.io._source import Source
from voxlens.io.las._header import Header, identity

INFO = struct.Struct("<2d8xd8x2Q")  # the centre's x and y, half the edge, and the root page
ENTRY = struct.Struct("<3i4xQ2i")  # level, x, y, offset, bytes, points (-1 for a further page)


def chunks_outside(source: Source, header: Header, bounds: Bounds) -> set[int]:
    """The offsets of the chunks that have no point within `bounds`; none without an octree."""
    info = next((r["data"] for r in header.vlrs if identity(r) == ("copc", 1)), b"")
    if len(info) < INFO.size:
        return set()
    *center, half, at, size = INFO.unpack_from(info)
    slack = float(abs(header.parsed.scales).max())  # points are rounded after they are sorted
    pages, seen, outside = [(at, size)], set(), set()
    while pages:
        at, size = pages.pop()
        if at in seen or size % ENTRY.size or not half > 0:
            raise ValueError("the COPC index is damaged; the file may still be read without bounds")
        seen.add(at)
        page = source.read_at(at, size, "the COPC index")
        for level, x, y, offset, length, points in ENTRY.iter_unpack(page):
            edge = 2 * half * 0.5 ** max(level, 0)
            left, bottom = center[0] - half + x * edge, center[1] - half + y * edge
            node = Bounds(left, bottom, left + edge, bottom + edge)
            if points < 0:
                pages.append((offset, max(length, 0)))
            elif points and not node.grown(slack).meets(bounds):
                outside.add(offset)
    return outside
