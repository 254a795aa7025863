"""Reads LAS, LAZ and COPC."""

from collections.abc import Iterator
from typing import Any

import laspy
import numpy as np

from voxlens.io._names import plan
from voxlens.io._source import Block, Contents, Source, cut_off, read_records
from voxlens.io.las._copc import chunks_outside
from voxlens.io.las._crs import crs_of, unread_text
from voxlens.io.las._extra_bytes import describe_extra
from voxlens.io.las._header import Header, metadata_of, read_header
from voxlens.io.las._laz import Decompressor


def read(source: Source) -> Contents:
    header = read_header(source)
    parsed = header.parsed
    count = parsed.point_count
    if parsed.are_points_compressed:
        unwanted = chunks_outside(source, header, source.bounds) if source.bounds else set()
        count, records = Decompressor(source, header).records(unwanted)
    else:
        records = _uncompressed(source, header)

    dimensions = list(parsed.point_format.dimensions)
    empty = _columns(np.empty(0, parsed.point_format.dtype()), parsed, dimensions)
    dtypes = [np.dtype((column.dtype, column.shape[1:])) for column in empty]
    targets = plan([dimension.name for dimension in dimensions], dtypes, respell=False)

    metadata = metadata_of(header)
    metadata["extra_dimensions"] = {
        target.name: [describe_extra(header.descriptors, dimensions[i]) for i in target.sources]
        for target in targets
        if not dimensions[target.sources[0]].is_standard
    }
    crs, warning = crs_of(header.vlrs + header.evlrs, parsed.global_encoding.value)
    if text := unread_text(header.vlrs + header.evlrs):
        metadata["crs_text"] = text
    if warning:
        source.warnings.append(warning)
    blocks = (_columns(block, parsed, dimensions) for block in records)
    contents = Contents(count, targets, _bounded(blocks, source, parsed), crs, metadata)
    corners = np.array([parsed.mins, parsed.maxs])
    # Some writers leave the box at zero.
    if count and corners.any() and np.isfinite(corners).all() and (corners[0] <= corners[1]).all():
        contents.corners = corners
    return contents


def _uncompressed(source: Source, header: Header) -> Iterator[np.ndarray]:
    parsed = header.parsed
    dtype = parsed.point_format.dtype()
    end = parsed.offset_to_point_data + parsed.point_count * dtype.itemsize
    if end > header.points_end:
        raise cut_off(f"{parsed.point_count:,} points", end, header.points_end)
    if header.points_end - end >= dtype.itemsize:
        raise ValueError(
            f"the header claims {parsed.point_count:,} points of {dtype.itemsize} bytes, "
            f"but {header.points_end - end:,} more bytes follow them"
        )
    return read_records(source.stream, parsed.offset_to_point_data, dtype, parsed.point_count)


def _columns(records: np.ndarray, parsed: laspy.LasHeader, dimensions: list[Any]) -> Block:
    columns = []
    for axis, name in enumerate("XYZ"):
        coordinate = records[name] * parsed.scales[axis]
        coordinate += parsed.offsets[axis]
        columns.append(coordinate)

    # Several flags share a byte, and masking is far quicker once that byte is contiguous.
    flags = {}
    for byte, parts in laspy.point.dims.COMPOSED_FIELDS[parsed.point_format.id].items():
        packed = records[byte].copy()
        for name, mask in parts:
            # NumPy vectorises the division of bytes, but not their shifting.
            lowest_bit = mask & -mask
            flags[name] = (packed & mask) // lowest_bit

    for dimension in dimensions[3:]:
        standard_flag = dimension.is_standard and dimension.name in flags
        column = flags[dimension.name] if standard_flag else records[dimension.name]
        if dimension.scales is not None:
            column = column * dimension.scales + dimension.offsets
        columns.append(column)
    return columns


def _bounded(blocks: Iterator[Block], source: Source, parsed: laspy.LasHeader) -> Iterator[Block]:
    """Passes the blocks on, and warns once of points beyond the header's box.

    They are the one sign of a damaged scale or offset, but intact files have stale boxes too.
    """
    slack = 2 * np.abs(parsed.scales)
    watching = bool(parsed.mins.any() or parsed.maxs.any())
    for block in blocks:
        for axis in range(3 if watching else 0):
            low, high = parsed.mins[axis], parsed.maxs[axis]
            least, greatest = block[axis].min(), block[axis].max()
            if least + slack[axis] < low or greatest - slack[axis] > high:
                source.warnings.append(
                    f"{'xyz'[axis]} runs from {least} to {greatest}, outside the header's {low} "
                    f"to {high}: either those bounds are stale or the file is damaged"
                )
                watching = False
                break
        yield block
