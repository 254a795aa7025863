"""A LAS header and its records. They are checked before laspy reads, and mended after it writes."""

import json
import struct
from typing import IO, Any, NamedTuple

import laspy
import numpy as np

from voxlens.io._source import Source, cut_off
from voxlens.io.las._extra_bytes import apply_descriptors

LASZIP = ("laszip encoded", 22204)
EXTRA_BYTES = ("LASF_Spec", 4)
WAVEFORMS = ("LASF_Spec", 65535)
SPATIAL_INDEX = ("LAStools", 30)
INTERNAL_WAVEFORMS_BIT = 2
# Our own record: a JSON object of the metadata that LAS has no field for.
NOTES = ("voxlens", 1)
NOTE_KEYS = ("poses", "crs_text")

# Where fields lie in the header, by the LAS specification.
VERSION_AT, CREATION_AT, SIZES_AT, LEGACY_COUNTS_AT = 24, 90, 94, 107
SMALLEST_HEADER = 227
# The struct code of a record's length, before the points and after them.
VLR_LENGTH, EVLR_LENGTH = "H", "Q"

Record = dict[str, Any]


class Header(NamedTuple):
    parsed: laspy.LasHeader
    vlrs: list[Record]
    evlrs: list[Record]
    points_end: int
    created: tuple[int, int]  # day of the year, and year; laspy would change a day of 0
    descriptors: list[Any]  # of the extra dimensions


def identity(record: Record) -> tuple[str, int]:
    return record["user_id"], record["record_id"]


def read_header(source: Source) -> Header:
    if source.stream.peek()[:4] != b"LASF":
        raise ValueError("not a LAS file: it does not begin with 'LASF'")
    start = source.read_at(0, SMALLEST_HEADER, "the header")
    major, minor = struct.unpack_from("<BB", start, VERSION_AT)
    if major != 1 or minor > 5:
        raise ValueError(f"the LAS version is {major}.{minor}; expected 1.0 to 1.5")
    header_size, points_start, vlr_count = struct.unpack_from("<HII", start, SIZES_AT)
    if points_start > source.size:
        raise cut_off("the header's records", points_start, source.size)
    if not SMALLEST_HEADER <= header_size <= points_start:
        raise ValueError(f"the header has {header_size} bytes, but points start at {points_start}")
    vlrs = _read_records(source, header_size, points_start, vlr_count, VLR_LENGTH)

    source.stream.seek(0)
    try:
        parsed = laspy.LasHeader.read_from(source.stream)
        parsed.point_format.dtype()
    except (laspy.LaspyException, ValueError, TypeError, OverflowError, struct.error) as error:
        raise ValueError(f"the LAS header is damaged: {type(error).__name__}: {error}") from error
    if minor < 4 and parsed.point_format.id > 5:
        raise ValueError(f"LAS 1.{minor} has no point format {parsed.point_format.id}")
    with np.errstate(all="ignore"):
        reach = np.abs(parsed.scales) * 2.0**31 + np.abs(parsed.offsets)
    if not (np.isfinite(reach).all() and parsed.scales.all()):
        raise ValueError(f"the scales {parsed.scales} and offsets {parsed.offsets} are unusable")

    ends = [source.size]
    evlrs = []
    if parsed.number_of_evlrs:
        first = parsed.start_of_first_evlr
        evlrs = _read_records(source, first, source.size, parsed.number_of_evlrs, EVLR_LENGTH)
        ends.append(first)
    if parsed.start_of_waveform_data_packet_record >= points_start:
        ends.append(parsed.start_of_waveform_data_packet_record)
    described = [record["data"] for record in vlrs + evlrs if identity(record) == EXTRA_BYTES]
    descriptors = apply_descriptors(parsed.point_format, described)
    created = struct.unpack_from("<HH", start, CREATION_AT)
    return Header(parsed, vlrs, evlrs, min(ends), created, descriptors)


def metadata_of(header: Header) -> dict[str, Any]:
    """The header as plain data, so that it pickles and goes into NPZ without laspy."""
    parsed = header.parsed
    return {
        "version": str(parsed.version),
        "point_format": parsed.point_format.id,
        "scales": parsed.scales.tolist(),
        "offsets": parsed.offsets.tolist(),
        "global_encoding": parsed.global_encoding.value,
        "file_source_id": parsed.file_source_id,
        "project_id": str(parsed.uuid),
        "system_identifier": _text(parsed.system_identifier),
        "creation_day": header.created[0],
        "creation_year": header.created[1],
        **({"gps_time_offset": parsed.gps_time_offset} if parsed.version.minor >= 5 else {}),
        "vlrs": [record for record in header.vlrs if _outlives_the_file(record)],
        "evlrs": [record for record in header.evlrs if _outlives_the_file(record)],
        **{k: v for record in header.vlrs + header.evlrs for k, v in _notes_in(record).items()},
    }


def notes_record(notes: dict[str, Any]) -> Record:
    data = json.dumps(notes, default=np.ndarray.tolist).encode()
    return {"user_id": NOTES[0], "record_id": NOTES[1], "description": "JSON", "data": data}


def finish_header(stream: IO[bytes], written: laspy.LasHeader, metadata: dict[str, Any]) -> None:
    """Corrects the creation date and the legacy counts in the header that laspy has written."""
    if "creation_year" in metadata:
        stream.seek(CREATION_AT)
        stream.write(struct.pack("<HH", metadata.get("creation_day", 1), metadata["creation_year"]))
    # Programs that know only LAS 1.2 would find no points.
    if written.point_format.id <= 5 and written.point_count < 2**32:
        stream.seek(LEGACY_COUNTS_AT)
        by_return = written.number_of_points_by_return[:5].tolist()
        stream.write(struct.pack("<6I", written.point_count, *by_return))


def finish_records(stream: IO[bytes], at: int, records: list[Any], length: str) -> None:
    """Rewrites the records' headers, as laspy cuts the last letter off text that fills a field."""
    layout = _record_layout(length)
    for record in records:
        size = len(record.record_data_bytes())
        user, about = (_text(text).encode() for text in (record.user_id, record.description))
        stream.seek(at)
        stream.write(layout.pack(user, record.record_id, size, about))
        at += layout.size + size


def _notes_in(record: Record) -> dict[str, Any]:
    try:
        notes = json.loads(record["data"]) if identity(record) == NOTES else {}
        return {key: notes[key] for key in NOTE_KEYS if key in notes}
    except (ValueError, TypeError, RecursionError):
        return {}  # the record is then kept like any other


def _outlives_the_file(record: Record) -> bool:
    """Whether to copy a record. One that describes this file's bytes would be wrong in another."""
    layout = (LASZIP, EXTRA_BYTES, WAVEFORMS, SPATIAL_INDEX)
    return identity(record) not in layout and record["user_id"] != "copc" and not _notes_in(record)


def _record_layout(length: str) -> struct.Struct:
    return struct.Struct(f"<2x16sH{length}32s")


def _read_records(source: Source, at: int, end: int, count: int, length: str) -> list[Record]:
    layout = _record_layout(length)
    records = []
    for number in range(1, count + 1):
        what = f"record {number} of {count:,}"
        user, record_id, size, about = layout.unpack(source.read_at(at, layout.size, what))
        at += layout.size
        if at + size > source.size:
            raise cut_off(what, at + size, source.size)
        if at + size > end:
            raise ValueError(f"the header is damaged: {what} runs into the points")
        record = {"user_id": _text(user), "record_id": record_id, "description": _text(about)}
        # Waveforms can be many times the size of the points.
        record["data"] = b"" if identity(record) == WAVEFORMS else source.stream.read(size)
        records.append(record)
        at += size
    return records


def _text(field: bytes | str) -> str:
    if isinstance(field, str):
        return field
    return field.split(b"\0")[0].decode("ascii", "backslashreplace")
