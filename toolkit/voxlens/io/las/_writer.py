"""Writes LAS and LAZ, as the cloud's metadata describes where it has any."""

import io
import uuid
from typing import IO, Any

import laspy
import numpy as np
from laspy.point.dims import VERSION_TO_POINT_FMT
from laspy.vlrs.vlrlist import VLRList

from voxlens.cloud import PointCloud, length_unit
from voxlens.io._source import forked, row_slices
from voxlens.io.las._crs import WKT_BIT, with_crs
from voxlens.io.las._fields import Field, assign, point_format_for, standard_names
from voxlens.io.las._header import INTERNAL_WAVEFORMS_BIT, Record

# The exponent of the finest scale, and the coarsest scale that needs no warning.
LENGTH_SCALES, DEGREE_SCALES = (-6, 1e-3), (-9, 1e-7)
INT32_MAX = 2**31 - 1
MAX_VLR_BYTES = 65535
BLOCK_BYTES = 1 << 24  # several LAZ chunks, so that they are compressed in parallel
METADATA_KEYS = {
    *("version", "point_format", "scales", "offsets", "global_encoding", "gps_time_offset"),
    *("file_source_id", "project_id", "system_identifier", "vlrs", "evlrs", "extra_dimensions"),
}


def write(stream: IO[bytes], cloud: PointCloud, suffix: str) -> list[str]:
    losses: list[str] = []
    if foreign := [key for key in cloud.metadata if key not in METADATA_KEYS]:
        losses.append(f"the metadata {foreign}")
    try:
        header, fields, evlrs = _describe(cloud, losses)
    except (laspy.LaspyException, KeyError, AttributeError) as error:
        raise ValueError(f"the metadata is not a LAS header's: {error!r}") from error

    if suffix == ".laz" and header.point_format.id >= 9:
        channels = [field.values for field in fields if field.name == "scanner_channel"]
        if any((values != values[:1]).any() for values in channels):
            # lazrs 0.8 does not give back the waveform fields that it was given.
            raise ValueError(
                "LAZ would change the waveform fields of points from several scanner channels; "
                "write .las instead"
            )
    backend = laspy.LazBackend.Lazrs if forked() else laspy.LazBackend.LazrsParallel
    # lazrs turns a full disk or a Ctrl-C within a file's `write` into an error with no cause.
    target = io.BytesIO() if suffix == ".laz" else stream
    with laspy.LasWriter(target, header, suffix == ".laz", backend, closefd=False) as writer:
        for rows in row_slices(len(cloud), header.point_format.size, BLOCK_BYTES):
            writer.write_points(_pack(cloud.points[rows], fields, rows, header))
        if evlrs:
            writer.write_evlrs(VLRList(map(_as_vlr, evlrs)))
    if target is not stream:
        stream.write(target.getbuffer())  # type: ignore[attr-defined]
    return losses


def _describe(
    cloud: PointCloud, losses: list[str]
) -> tuple[laspy.LasHeader, list[Field], list[Record]]:
    metadata, attributes = cloud.metadata, standard_names(cloud.attributes)
    point_format = laspy.PointFormat(point_format_for(attributes, metadata))
    fields = assign(attributes, point_format, metadata.get("extra_dimensions", {}), losses)

    version = metadata.get("version", "1.4")
    encoding = metadata.get("global_encoding", 0) | (WKT_BIT if point_format.id > 5 else 0)
    vlrs, evlrs = list(metadata.get("vlrs", [])), list(metadata.get("evlrs", []))
    if (records := with_crs(vlrs + evlrs, cloud.crs or None, encoding, losses)) is not None:
        vlrs, evlrs = [r for r in records if r not in evlrs], [r for r in records if r in evlrs]
        if cloud.crs:
            version, encoding = max(version, "1.4"), encoding | WKT_BIT
    evlrs += [record for record in vlrs if len(record["data"]) > MAX_VLR_BYTES]
    vlrs = [record for record in vlrs if len(record["data"]) <= MAX_VLR_BYTES]
    if evlrs:
        version = max(version, "1.4")
    if encoding & INTERNAL_WAVEFORMS_BIT:
        losses.append("the waveform samples of the file that was read")
    able = [v for v, ids in VERSION_TO_POINT_FMT.items() if v >= version and point_format.id in ids]

    header = laspy.LasHeader(version=min(able, default=version), point_format=point_format)
    header.scales, header.offsets = _lattice(cloud, losses)
    header.global_encoding.value = encoding & ~INTERNAL_WAVEFORMS_BIT
    header.generating_software = "voxlens"
    header.system_identifier = metadata.get("system_identifier", "OTHER")
    header.file_source_id = metadata.get("file_source_id", 0)
    header.gps_time_offset = metadata.get("gps_time_offset", 0)
    header.uuid = uuid.UUID(metadata.get("project_id", "0" * 32))
    header.vlrs.extend(map(_as_vlr, vlrs))
    header.add_extra_dims([field.extra for field in fields if field.extra is not None])
    for vlr in header.vlrs.get("ExtraBytesVlr"):
        for entry in vlr.extra_bytes_structs:
            # laspy would record the first point's value as the least and the greatest.
            if entry.data_type:
                entry.options &= ~(entry.MIN_BIT_MASK | entry.MAX_BIT_MASK)
    return header, fields, evlrs


def _lattice(cloud: PointCloud, losses: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Scales and offsets under which every coordinate is an int32."""
    points, metadata = cloud.points, cloud.metadata
    scales, offsets = np.empty(3), np.empty(3)
    for axis, name in enumerate("xyz"):
        column = points[:, axis] if len(points) else np.zeros(1)
        low, high = float(column.min()), float(column.max())
        if not np.isfinite([low, high]).all():
            row = int(np.argmin(np.isfinite(column)))
            raise ValueError(
                f"points[{row}] is {points[row]}, but LAS holds finite points only; "
                "write cloud[np.isfinite(cloud.points).all(axis=1)]"
            )
        middle = low / 2 + high / 2
        # The range comes first, since a CRS is slow to parse.
        is_angle = name != "z" and max(-low, high) <= 360 and length_unit(cloud) == "°"
        finest, wanted = DEGREE_SCALES if is_angle else LENGTH_SCALES
        choices = [(float(f"1e{e}"), float(round(middle))) for e in range(finest, 300)]
        if "scales" in metadata:
            scale = float(np.broadcast_to(metadata["scales"], 3)[axis])
            offset = float(np.broadcast_to(metadata.get("offsets", 0), 3)[axis])
            if not (scale and np.isfinite([scale, offset]).all()):
                raise ValueError(f"the metadata's scale {scale} and offset {offset} are unusable")
            # Points that were moved keep their lattice, about a new offset.
            moved = offset + scale * float(np.rint((middle - offset) / scale))
            choices[:0] = [(scale, offset), (scale, moved)]
            wanted = abs(scale)
            if is_angle and wanted >= 1e-4:  # left over from before reprojecting
                losses.append(f"{name} within {scale:g}°, unless metadata['scales'] is deleted")
        scales[axis], offsets[axis] = next(
            (s, o) for s, o in choices if max(high - o, o - low) <= abs(s) * INT32_MAX
        )
        if abs(scales[axis]) > wanted:
            losses.append(f"{name} more finely than {scales[axis]:g}, from {low:g} to {high:g}")
    return scales, offsets


def _pack(points: np.ndarray, fields: list[Field], rows: slice, header: laspy.LasHeader) -> Any:
    records = laspy.PackedPointRecord.zeros(len(points), header.point_format)
    for axis, name in enumerate("XYZ"):
        shifted = points[:, axis].astype(np.float64) - header.offsets[axis]
        records.array[name] = np.rint(shifted / header.scales[axis])
    # The specification counts returns from 1.
    records["return_number"] = records["number_of_returns"] = np.ones(len(points), np.uint8)
    for field in fields:
        if field.name in records.array.dtype.names:
            records.array[field.name] = field.stored(rows)
        else:
            records[field.name] = field.stored(rows).astype(np.uint8)
    return records


def _as_vlr(record: Record) -> laspy.VLR:
    return laspy.VLR(record["user_id"], record["record_id"], record["description"], record["data"])
