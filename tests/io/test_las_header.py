"""What a LAS header and its records say, byte for byte."""

import struct

import numpy as np
import pytest

import voxlens as vx
from voxlens.cli import main

laspy = pytest.importorskip("laspy")


def created(path):
    return struct.unpack_from("<2H", path.read_bytes(), 90)


def legacy_counts(path):
    return struct.unpack_from("<6I", path.read_bytes(), 107)


def descriptors(path):
    [record] = laspy.read(path).vlrs.get("ExtraBytesVlr")
    return {each.format_name(): each for each in record.extra_bytes_structs}


# The first has no date, and the second has day 0.
@pytest.mark.parametrize("name", ["chablais.laz", "topography.laz", "autzen_trim.laz"])
def test_annotating_las_1_2_keeps_counts_and_date_and_gives_extremes(scan_path, tmp_path, name):
    source, target = scan_path(name), tmp_path / name
    assert main(["annotate", str(source), "-o", str(tmp_path), "--with", "height"]) == 0
    assert laspy.read(target).header.version == "1.4"
    assert (created(target), legacy_counts(target)) == (created(source), legacy_counts(source))
    heights = vx.read(target)["heightaboveground"]
    declared = descriptors(target)["HeightAboveGround"]
    assert (declared.min, declared.max) == (np.nanmin(heights), np.nanmax(heights))


def test_newer_point_formats_have_no_legacy_counts(tmp_path):
    vx.write(tmp_path / "a.las", np.eye(3))
    assert legacy_counts(tmp_path / "a.las") == (0,) * 6
    assert created(tmp_path / "a.las")[1] >= 2025


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_extremes_span_a_stream_and_leave_out_what_is_missing(tmp_path, suffix):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.add_extra_dim(laspy.ExtraBytesParams("echo", "i2", "", [5.0], [0.5], no_data=[-9999]))
    header.add_extra_dim(laspy.ExtraBytesParams("pair", "2u1"))
    las = laspy.LasData(header, laspy.PackedPointRecord.zeros(4, header.point_format))
    las.points.array["echo"] = [4, -9999, -2, 30]
    las.points.array["pair"] = [[1, 9], [2, 8], [3, 7], [4, 6]]
    las.write(tmp_path / "a.las")
    cloud = vx.read(tmp_path / "a.las")
    cloud["height"] = [np.nan, 2.5, -1.5, 0]
    cloud["serial"] = np.array([2**64 - 1, 2**63 + 1, 2**63 + 2, 2**63 + 3], np.uint64)
    cloud["unknown"] = np.full(4, np.nan)
    vx.write(path := tmp_path / f"b.{suffix}", iter([cloud[:1], cloud[1:3], cloud[3:]]))
    declared = descriptors(path)
    unknown = declared.pop("unknown")
    assert (unknown.min, unknown.max) == (None, None)
    assert {name: (d.min.tolist(), d.max.tolist()) for name, d in declared.items()} == {
        "echo": ([4], [20]),
        "pair": ([1, 6], [4, 9]),
        "height": ([-1.5], [2.5]),
        "serial": ([2**63 + 1], [2**64 - 1]),
    }


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([[0], [1, 2]], []),
        ([[0], [1], [2]], []),
        ([[0], [0, 1, 2]], []),
        ([[0, 1, 2], [0, 1, 2]], []),
        ([[0]], [[1, 2]]),
        ([], [[0, 1, 2]]),
    ],
    ids=["two", "three", "extended", "repeated", "one after the points", "only after the points"],
)
@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_every_extra_bytes_record_is_read(tmp_path, before, after, suffix):
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.add_extra_dim(laspy.ExtraBytesParams("Amplitude", "u2"))
    header.add_extra_dim(laspy.ExtraBytesParams("Distance", "i4", "mm", [0.0], [0.5], no_data=[-1]))
    header.add_extra_dim(laspy.ExtraBytesParams("Group", "u1"))
    header.add_extra_dim(laspy.ExtraBytesParams("ExtraBytes", "2u1"))
    records = laspy.PackedPointRecord.zeros(2, header.point_format)
    for number, name in enumerate(header.point_format.extra_dimension_names):
        records.array[name] = [7 + number, 20]
    each = [bytes(d) for d in header.vlrs.extract("ExtraBytesVlr")[0].extra_bytes_structs]

    def as_records(groups):
        return [laspy.VLR("LASF_Spec", 4, "", b"".join(each[n] for n in g)) for g in groups]

    header.vlrs.extend(as_records(before))
    with laspy.open(source := tmp_path / f"a.{suffix}", "w", header=header) as writer:
        writer.write_points(records)
        writer.write_evlrs(laspy.vlrs.vlrlist.VLRList(as_records(after)))

    cloud = vx.read(source)
    assert [cloud[name][0] for name in ("amplitude", "distance", "group")] == [7, 4, 9]
    vx.write(tmp_path / "b.las", cloud)
    copy = laspy.read(tmp_path / "b.las")
    np.testing.assert_array_equal(copy.points.array, records.array, strict=True)
    distance = descriptors(tmp_path / "b.las")["Distance"]
    assert (distance.description, distance.scale, distance.no_data) == (b"mm", [0.5], [-1])


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_a_record_keeps_names_that_fill_their_fields(tmp_path, suffix):
    record = {"user_id": "u" * 16, "record_id": 9, "description": "d" * 32, "data": b"abc"}
    metadata = {"vlrs": [record, record], "evlrs": [record | {"data": b"de"}] * 2}
    vx.write(path := tmp_path / f"a.{suffix}", vx.PointCloud(np.eye(3), metadata=metadata))
    back = vx.read(path)
    assert back.metadata | metadata == back.metadata
    np.testing.assert_array_equal(back.points, np.eye(3))
