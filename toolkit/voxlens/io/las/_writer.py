"""Writes LAS and LAZ, as the cloud's metadata describes where it has any."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO, Any

import laspy
import numpy as np
from laspy.point.dims import VERSION_TO_POINT_FMT
from laspy.vlrs.vlrlist import VLRList

from voxlens.cloud import PointCloud, length_unit
from voxlens.io._columns import unlike_the_first
from voxlens.io._source import forked, row_slices
from voxlens.io.las._crs import WKT_BIT, with_crs
from voxlens.io.las._fields import Field, assign, point_format_for, standard_names
from voxlens.io.las._header import INTERNAL_WAVEFORMS_BIT, Record
from voxlens.runtime import whole_change

# The exponent of the finest scale, and the coarsest scale that needs no warning.
LENGTH_SCALES, DEGREE_SCALES = (-6, 1e-3), (-9, 1e-7)
INT32_MAX = 2**31 - 1
MAX_VLR_BYTES = 65535
BLOCK_BYTES = 1 << 24  # several LAZ chunks, so that they are compressed in parallel
METADATA_KEYS = {
    *("version", "point_format", "scales", "offsets", "global_encoding", "gps_time_offset"),
    *("file_source_id", "project_id", "system_identifier", "vlrs", "evlrs", "extra_dimensions"),
}


def write(
    stream: IO[bytes], first: PointCloud, rest: Iterator[PointCloud] | None, compress: bool
) -> list[str]:
    """The `first` cloud decides the header. `rest` is None where it is known to be the only one."""
    losses: list[str] = []
    if foreign := [key for key in first.metadata if key not in METADATA_KEYS]:
        losses.append(f"the metadata {foreign}")
    try:
        header, fields, evlrs = _describe(first, losses, leave_room=rest is not None)
    except (laspy.LaspyException, KeyError, AttributeError) as error:
        raise ValueError(f"the metadata is not a LAS header's: {error!r}") from error

    later = ((cloud, _fields_under(header, first, cloud, losses)) for cloud in rest or ())
    backend = laspy.LazBackend.Lazrs if forked() else laspy.LazBackend.LazrsParallel
    target = _Guarded(stream)
    channels: set[int] = set()
    with target.calling():
        writer = laspy.LasWriter(target, header, compress, backend, closefd=False)
    for cloud, its_fields in chain([(first, fields)], later):
        if compress and header.point_format.id >= 9:
            channels.update(
                *(np.unique(f.values) for f in its_fields if f.name == "scanner_channel")
            )
        if len(channels) > 1:
            # lazrs 0.8 does not give back the waveform fields that it was given.
            raise ValueError(
                "LAZ would change the waveform fields of points from several scanner channels; "
                "write .las instead"
            )
        for rows in row_slices(len(cloud), header.point_format.size, BLOCK_BYTES):
            records = _pack(cloud.points[rows], its_fields, rows, header)
            with target.calling():
                writer.write_points(records)
    with target.calling():
        if evlrs:
            writer.write_evlrs(VLRList(map(_as_vlr, evlrs)))
        writer.close()
    return losses


class _Guarded:
    """lazrs turns a full disk or a Ctrl-C within a file's methods into an error with no cause."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return partial(self._call, getattr(self._stream, name))

    def _call(self, method: Any, *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except OSError as error:
            self._error = error
            raise

    @contextmanager
    def calling(self) -> Iterator[None]:
        try:
            with whole_change():
                yield
        finally:
            if self._error:
                raise self._error


def _fields_under(
    header: laspy.LasHeader, first: PointCloud, cloud: PointCloud, losses: list[str]
) -> list[Field]:
    """Of a later cloud, which has to fit the header that is already written."""
    lattice = {"scales": header.scales, "offsets": header.offsets}
    if (np.abs(cloud.metadata.get("scales", np.inf)) < np.abs(header.scales)).any():
        losses.append(f"coordinates more finely than the first cloud's scales {header.scales}")
    attributes = {name: cloud[name] for name in first.attributes}
    metadata = first.metadata | lattice | {"point_format": header.point_format.id}
    needed, fields, _ = _describe(
        PointCloud(cloud.points, attributes, first.crs, metadata=metadata), losses
    )
    if (needed.scales != header.scales).any() or (needed.offsets != header.offsets).any():
        raise unlike_the_first("lies too far away for the scales and offsets")
    if needed.point_format.dtype() != header.point_format.dtype():
        raise unlike_the_first("has values that do not fit the point format")
    return fields


def _describe(
    cloud: PointCloud, losses: list[str], leave_room: bool = False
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
    header.scales, header.offsets = _lattice(cloud, losses, leave_room)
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


def _lattice(
    cloud: PointCloud, losses: list[str], leave_room: bool
) -> tuple[np.ndarray, np.ndarray]:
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
        finest += 2 * leave_room  # for clouds yet to come: 214 km or 214° each way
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
