"""Writes LAS and LAZ, as the cloud's metadata describes where it has any."""

import struct
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO, Any

import laspy
import numpy as np
from laspy.header import LAS_HEADERS_SIZE
from laspy.point.dims import VERSION_TO_POINT_FMT
from laspy.vlrs.vlrlist import VLRList

from voxlens.cloud import PointCloud, concatenated
from voxlens.io._columns import unlike_the_first
from voxlens.io._source import forked, row_slices
from voxlens.io.las._crs import WKT_BIT, crs_in_unread_keys, unread_text, with_crs
from voxlens.io.las._extra_bytes import Extremes
from voxlens.io.las._fields import Field, assign, point_format_for, standard_names
from voxlens.io.las._header import (
    EVLR_LENGTH,
    INTERNAL_WAVEFORMS_BIT,
    NOTE_KEYS,
    VLR_LENGTH,
    Record,
    finish_header,
    finish_records,
    notes_record,
)
from voxlens.io.las._lattice import check_fits, lattice_for
from voxlens.io.las._sixteen_bits import Intensities, intensities_of
from voxlens.runtime import whole_change

MAX_VLR_BYTES = 65535
BLOCK_BYTES = 1 << 24  # several LAZ chunks, so that they are compressed in parallel
METADATA_KEYS = {
    *("version", "point_format", "scales", "offsets", "global_encoding", "gps_time_offset"),
    *("file_source_id", "project_id", "system_identifier", "creation_day", "creation_year"),
    *("vlrs", "evlrs", "extra_dimensions", "intensity_limits", *NOTE_KEYS),
}


def write(
    stream: IO[bytes],
    first: PointCloud,
    rest: Iterator[PointCloud] | None,
    compress: bool,
    deciding: PointCloud | None,
) -> list[str]:
    """Writes `first` and then `rest`, and returns what LAS cannot hold.

    The header is chosen for `deciding`, the `deciding_rows` of all the clouds. Without those it is
    chosen for `first`, with room for later points unless `rest` is None.
    """
    losses: list[str] = []
    model = first if deciding is None else deciding
    metadata = model.metadata
    if foreign := [key for key in metadata if key not in METADATA_KEYS]:
        losses.append(f"the metadata {foreign}")
    with _blaming_the_metadata():
        described = metadata.get("extra_dimensions", {})
        attributes = standard_names(model.attributes, described)
        intensities = intensities_of(attributes.get("intensity"), metadata.get("intensity_limits"))
        point_format = laspy.PointFormat(point_format_for(attributes, metadata))
        fields = assign(attributes, point_format, described, intensities, losses)
        header, evlrs, notes = _header_for(model, point_format, fields, losses)
        leave_room = rest is not None and deciding is None
        header.scales, header.offsets = lattice_for(model, losses, leave_room)

    def fields_of(cloud: PointCloud) -> list[Field]:
        if cloud is model:
            return fields
        check_fits(cloud, model, header)
        if deciding is None:
            return _fields_under(header, model, intensities, cloud, losses)
        # With the deciding rows in front, every choice of type or range falls as it did for them.
        joined = _fields_under(header, model, intensities, concatenated([deciding, cloud]), losses)
        return [field._replace(values=field.values[len(deciding) :]) for field in joined]

    backend = laspy.LazBackend.Lazrs if forked() else laspy.LazBackend.LazrsParallel
    target, extremes = _Guarded(stream), Extremes(header)
    channels: set[int] = set()
    with target.calling():
        writer = laspy.LasWriter(target, header, compress, backend, closefd=False)
    for cloud in chain([first], rest or ()):
        its_fields = fields_of(cloud)
        if "poses" in notes and not np.array_equal(cloud.metadata.get("poses", []), notes["poses"]):
            del notes["poses"]  # `scan` numbers the scans of more than one file
        if compress and header.point_format.id >= 9:
            for field in its_fields:
                if field.name == "scanner_channel":
                    channels.update(np.unique(field.values))
        if len(channels) > 1:
            # lazrs 0.8 does not give back the waveform fields that it was given.
            raise ValueError(
                "LAZ would change the waveform fields of points from several scanner channels; "
                "write .las instead"
            )
        for rows in row_slices(len(cloud), header.point_format.size, BLOCK_BYTES):
            records = _pack(cloud.points[rows], its_fields, rows, header)
            extremes.add(records.array)
            with target.calling():
                writer.write_points(records)
    if notes:
        with _blaming_the_metadata():
            evlrs.append(_as_vlr(notes_record(notes)))
    written = writer.header
    extremes.declare_in(written)
    with target.calling():
        if evlrs:
            writer.write_evlrs(evlrs)
        writer.close()
    with _blaming_the_metadata():
        finish_header(stream, written, metadata)
    finish_records(stream, LAS_HEADERS_SIZE[str(written.version)], written.vlrs, VLR_LENGTH)
    finish_records(stream, written.start_of_first_evlr, evlrs, EVLR_LENGTH)
    return losses


@contextmanager
def _blaming_the_metadata() -> Iterator[None]:
    try:
        yield
    except (laspy.LaspyException, KeyError, AttributeError, TypeError, struct.error) as error:
        raise ValueError(f"the metadata is not a LAS header's: {error!r}") from error


class _Guarded:
    """Wraps a stream for lazrs, which would turn a full disk or Ctrl-C into an error with no cause.

    Within `calling`, signals wait, and the stream's own error is raised in place of lazrs's.
    """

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
    header: laspy.LasHeader,
    first: PointCloud,
    intensities: Intensities | None,
    cloud: PointCloud,
    losses: list[str],
) -> list[Field]:
    """The fields of a cloud that has to fit the header which was chosen for `first`."""
    described = first.metadata.get("extra_dimensions", {})
    attributes = standard_names({name: cloud[name] for name in first.attributes}, described)
    metadata = first.metadata | {"point_format": header.point_format.id}
    needed = laspy.PointFormat(point_format_for(attributes, metadata))
    fields = assign(attributes, needed, described, intensities, losses)
    for field in fields:
        if field.extra is not None:
            needed.add_extra_dimension(field.extra)
    if needed.dtype() != header.point_format.dtype():
        raise unlike_the_first("has values that do not fit the point format")
    return fields


def _header_for(
    cloud: PointCloud, point_format: laspy.PointFormat, fields: list[Field], losses: list[str]
) -> tuple[laspy.LasHeader, VLRList, dict[str, Any]]:
    """The header, the records that follow the points, and the metadata for voxlens's own record."""
    metadata = cloud.metadata
    version = metadata.get("version", "1.4")
    encoding = metadata.get("global_encoding", 0)
    if point_format.id > 5:  # these formats allow no GeoTIFF keys
        encoding |= WKT_BIT
    vlrs, evlrs = list(metadata.get("vlrs", [])), list(metadata.get("evlrs", []))
    crs = cloud.crs or None
    if crs is None and vlrs and "creation_year" not in metadata:
        crs = crs_in_unread_keys(vlrs + evlrs, encoding)
    if (records := with_crs(vlrs + evlrs, crs, encoding, losses)) is not None:
        vlrs, evlrs = [r for r in records if r not in evlrs], [r for r in records if r in evlrs]
        if crs:
            version, encoding = max(version, "1.4"), encoding | WKT_BIT
    notes = {key: metadata[key] for key in NOTE_KEYS if key in metadata}
    if notes.get("crs_text") == unread_text(vlrs + evlrs):
        notes.pop("crs_text", None)
    evlrs += [record for record in vlrs if len(record["data"]) > MAX_VLR_BYTES]
    vlrs = [record for record in vlrs if len(record["data"]) <= MAX_VLR_BYTES]
    if evlrs or notes:
        version = max(version, "1.4")
    if encoding & INTERNAL_WAVEFORMS_BIT:
        losses.append("the waveform samples of the file that was read")
    having_format = [v for v, formats in VERSION_TO_POINT_FMT.items() if point_format.id in formats]
    version = min((v for v in having_format if v >= version), default=version)

    header = laspy.LasHeader(version=version, point_format=point_format)
    header.global_encoding.value = encoding & ~INTERNAL_WAVEFORMS_BIT
    header.generating_software = "voxlens"
    header.system_identifier = metadata.get("system_identifier", "OTHER")
    header.file_source_id = metadata.get("file_source_id", 0)
    header.gps_time_offset = metadata.get("gps_time_offset", 0)
    header.uuid = uuid.UUID(metadata.get("project_id", "0" * 32))
    header.vlrs.extend(map(_as_vlr, vlrs))
    header.add_extra_dims([field.extra for field in fields if field.extra is not None])
    return header, VLRList(map(_as_vlr, evlrs)), notes


def _pack(points: np.ndarray, fields: list[Field], rows: slice, header: laspy.LasHeader) -> Any:
    records = laspy.PackedPointRecord.zeros(len(points), header.point_format)
    for axis, name in enumerate("XYZ"):
        steps = np.subtract(points[:, axis], header.offsets[axis], dtype=np.float64)
        steps /= header.scales[axis]
        records.array[name] = np.rint(steps, out=steps)
    # The specification counts returns from 1.
    for name in {"return_number", "number_of_returns"} - {field.name for field in fields}:
        records[name] = np.ones(len(points), np.uint8)
    for field in fields:
        if field.name in records.array.dtype.names:
            records.array[field.name] = field.stored(rows)
        else:
            records[field.name] = field.stored(rows).astype(np.uint8)
    return records


def _as_vlr(record: Record) -> laspy.VLR:
    return laspy.VLR(record["user_id"], record["record_id"], record["description"], record["data"])
