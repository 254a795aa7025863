import os
import sys

import numpy as np
import pytest

import voxlens as vx
from e57_files import colors, scan, write_e57
from voxlens.cli import main

pye57 = pytest.importorskip("pye57")


def test_scans_land_where_their_poses_put_them(scan_path):
    cloud = vx.read(scan_path("two_scans.e57"))
    ends = [[-42.6395, 1.8726, 0.6667], [-44.1194, 0.7053, -0.6077]]
    np.testing.assert_allclose(cloud.points[[0, -1]], ends, atol=1e-4)
    assert (len(cloud), cloud["scan"][0], cloud["scan"][-1]) == (6, 0, 1)


def test_long_scans_have_nan_for_invalid_points_and_absent_fields(tmp_path, rng):
    points = rng.random((70_000, 3), np.float32).astype(float)
    fields = {f"cartesian{axis}": points[:, i] for i, axis in enumerate("XYZ")}
    fields |= {f"color{name}": np.full(70_000, 7) for name in ("Red", "Green", "Blue")}
    extra = {"intensity": points[:, 0], "cartesianInvalidState": 2 * (np.arange(70_000) == 5)}
    with pye57.E57(str(path := tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(fields | extra)
        quarter_turn = np.sqrt([0.5, 0, 0, 0.5])
        file.write_scan_raw(fields, rotation=quarter_turn, translation=np.array([5e6, 0, 0]))
    cloud = vx.concatenate(vx.read_chunks(path, 50_000))
    expected = np.concatenate([points, points[:, [1, 0, 2]] * [-1, 1, 1] + [5e6, 0, 0]])
    expected[5] = np.nan
    np.testing.assert_allclose(cloud.points, expected, rtol=0, atol=1e-8)
    assert list(cloud.attributes) == ["scan", "intensity", "colors"]
    np.testing.assert_array_equal(cloud["intensity"], [*points[:, 0], *[np.nan] * 70_000])
    assert cloud["colors"].dtype == np.uint8
    assert (cloud["colors"] == 7).all()


@pytest.mark.parametrize("damage", [lambda b: b[:3000], lambda b: b[:99] + b"??" + b[101:]])
def test_a_damaged_file_is_named_and_left_in_place(scan_path, tmp_path, damage):
    (path := tmp_path / "a.e57").write_bytes(damage(scan_path("two_scans.e57").read_bytes()))
    with pytest.raises(ValueError, match=r"a\.e57: the file is cut off, damaged"):
        vx.read(path)
    assert path.exists()


def test_a_pose_turns_spherical_points_and_their_normals(tmp_path):
    e57 = pye57.libe57
    fields = {"sphericalRange": 2, "sphericalAzimuth": 0, "sphericalElevation": 0}
    fields |= {"nor:normalX": -1, "nor:normalY": 0, "nor:normalZ": 0}
    with pye57.E57(str(path := tmp_path / "a.e57"), "w") as file:
        image = file.image_file
        image.extensionsAdd("nor", "http://www.libe57.org/E57_NOR_surface_normals.txt")
        scan, prototype, pose, rotation = (e57.StructureNode(image) for _ in range(4))
        for name in fields:
            prototype.set(name, e57.FloatNode(image, 0.0))
        for name in "wz":
            rotation.set(name, e57.FloatNode(image, 0.5**0.5))
        pose.set("rotation", rotation)
        scan.set("pose", pose)
        points = e57.CompressedVectorNode(image, prototype, e57.VectorNode(image, True))
        scan.set("points", points)
        file.data3d.append(scan)
        buffers, arrays = e57.VectorSourceDestBuffer(), np.array([[*fields.values()]], float).T
        for name, array in zip(fields, arrays, strict=True):
            buffers.append(e57.SourceDestBuffer(image, name, array, 1, True, True))
        writer = points.writer(buffers)
        writer.write(1)
        writer.close()
    cloud = vx.read(path)
    np.testing.assert_allclose(cloud.points, [[0, 2, 0]], atol=1e-12)
    np.testing.assert_allclose(cloud["normals"], [[0, -1, 0]], atol=1e-12)


def test_scans_with_other_limits_get_one_scale(tmp_path):
    first = scan(intensity=[0.0, 0.5, 1.0], **colors([0, 51, 255]), limits=(0, 1), white=255)
    second = scan(
        intensity=[0, 1024, 2047], **colors([0, 13107, 65535]), limits=(0, 2047), white=65535
    )
    cloud = vx.read(write_e57(tmp_path / "a.e57", first, second))
    np.testing.assert_allclose(cloud["intensity"], [0, 0.5, 1, 0, 1024 / 2047, 1], rtol=1e-6)
    np.testing.assert_array_equal(
        cloud["colors"][:, 1], np.uint16([0, 13107, 65535] * 2), strict=True
    )
    vx.write(tmp_path / "a.laz", vx.read_chunks(tmp_path / "a.e57", 1))
    back = vx.read(tmp_path / "a.laz")
    assert back["intensity"].tolist() == [0, 32768, 65535, 0, 32784, 65535]
    np.testing.assert_array_equal(back["colors"], cloud["colors"])


@pytest.mark.parametrize(
    ("values", "limits", "stretched"),
    [
        ([0, 1024, 2047], (0, 2047), [0, 32784, 65535]),
        ([-2048, 0, 2047], (-2048, 2047), [0, 32776, 65535]),
        ([-20.0, -15.0, 0.0], (-20, 20), [0, 8192, 32768]),
        ([0.0, 0.25, 1.0], (0, 1), [0, 16384, 65535]),
        ([0, 51, 255], None, [0, 13107, 65535]),  # by the range of the field
    ],
)
def test_scans_that_agree_keep_their_values_and_span_16_bits_in_las(
    tmp_path, values, limits, stretched
):
    each = scan(intensity=values, limits=limits)
    cloud = vx.read(write_e57(tmp_path / "a.e57", each, each))
    assert cloud["intensity"].tolist() == values * 2
    vx.write(tmp_path / "a.las", cloud)
    back = vx.read(tmp_path / "a.las")
    assert back["intensity"].tolist() == stretched * 2
    assert "extra_intensity" not in back


def test_a_real_files_intensities_reach_las(scan_path, tmp_path):
    vx.write(tmp_path / "a.laz", vx.read(scan_path("two_scans.e57")))
    assert vx.read(tmp_path / "a.laz")["intensity"].tolist() == [0, 65535, 0, 0, 898, 65535]


@pytest.mark.parametrize("factor", [1 / 2047, 1000.0])
def test_intensities_that_have_left_their_limits_are_not_lost(tmp_path, factor):
    cloud = vx.read(write_e57(tmp_path / "a.e57", scan(intensity=[1, 2, 2047], limits=(0, 2047))))
    cloud["intensity"] = cloud["intensity"] * factor
    with pytest.warns(UserWarning, match="extra_intensity"):
        vx.write(tmp_path / "a.las", cloud)
    assert vx.read(tmp_path / "a.las")["extra_intensity"].tolist() == cloud["intensity"].tolist()


def test_a_scan_without_limits_takes_those_that_hold_it(tmp_path):
    scans = [scan(intensity=[0.5], limits=(0, 1)), scan(intensity=[500.0], limits=(0, 2000))]
    scans += [scan(intensity=[value]) for value in (0.25, 1500.0, 9000.0)]
    cloud = vx.read(write_e57(tmp_path / "a.e57", *scans))
    assert cloud["intensity"].tolist() == [0.5, 0.25, 0.25, 0.75, 1]


@pytest.mark.parametrize(
    ("values", "white", "capacity", "expected"),
    [
        ([0, 341, 1023], 1023, 1023, [0, 21845, 65535]),
        ([0, 85, 255], 255, 65535, [0, 21845, 65535]),
        ([0, 85, 60_000], 255, 65535, [0, 85, 60_000]),  # the limits are wrong
    ],
)
def test_colors_of_an_unusual_range_span_16_bits(tmp_path, values, white, capacity, expected):
    each = scan(**colors(values), white=white, capacity=capacity)
    assert vx.read(write_e57(tmp_path / "a.e57", each))["colors"][:, 2].tolist() == expected


def test_values_flagged_invalid_take_no_part_in_a_voxel(tmp_path):
    flags = {f"is{name}Invalid": [0, 1] for name in ("Intensity", "Color", "TimeStamp")}
    each = scan(intensity=[0.8, 0.0], timeStamp=[9.5, 0.0], **colors([200, 0]), **flags, white=255)
    cloud = vx.read(write_e57(tmp_path / "a.e57", each))
    assert list(cloud.attributes) == ["scan", "intensity", "time_stamp", "colors"]
    voxel = vx.voxel_downsample(cloud, 10)
    assert (voxel["intensity"], voxel["time_stamp"]) == (0.8, 9.5)
    assert voxel["colors"].tolist() == [[200] * 3]


def test_a_scan_without_a_field_has_missing_values_for_itself_alone(tmp_path):
    full = scan(intensity=[7, 255], rowIndex=[4, 5], **colors([10, 255]), white=255)
    cloud = vx.read(path := write_e57(tmp_path / "a.e57", scan(np.eye(2, 3)), full))
    np.testing.assert_array_equal(cloud["colors"][:, 0], [np.nan, np.nan, 10, 255])
    np.testing.assert_array_equal(cloud["row_index"], [np.nan, np.nan, 4, 5])
    for written in (cloud, vx.read_chunks(path, 2)):
        with pytest.warns(UserWarning, match="missing intensities.*missing colours"):
            vx.write(tmp_path / "a.laz", written)
        back = vx.read(tmp_path / "a.laz")
        assert back["colors"][:, 0].tolist() == [0, 0, 2570, 65535]
        assert back["intensity"].tolist() == [0, 0, 1799, 65535]


def test_an_empty_scan_changes_nothing_but_keeps_its_number(tmp_path):
    empty = scan(np.empty((0, 3)), intensity=[], limits=(0, 1))
    full = scan(intensity=[7, 2047], **colors([10, 255]), limits=(0, 2047), white=255, at=(1, 2, 3))
    cloud = vx.read(write_e57(tmp_path / "a.e57", empty, full))
    np.testing.assert_array_equal(cloud["colors"][:, 0], np.uint8([10, 255]), strict=True)
    assert (cloud["intensity"].tolist(), cloud["scan"].tolist()) == ([7, 2047], [1, 1])
    assert np.array(cloud.metadata["poses"])[1, :3, 3].tolist() == [1, 2, 3]
    assert len(vx.read(write_e57(tmp_path / "b.e57", empty))) == 0
    assert len(vx.read(write_e57(tmp_path / "c.e57"))) == 0


def test_poses_reach_every_chunk_and_las_so_normals_face_the_scanner(tmp_path, rng):
    walls = rng.uniform(-2, 2, (6000, 3))
    walls[np.arange(6000), rng.integers(0, 3, 6000)] = rng.choice([-2, 2], 6000)
    turned = scan(walls, at=(10, 20, 1), quaternion=np.sqrt([0.5, 0, 0, 0.5]))
    path = write_e57(tmp_path / "room.e57", turned)
    pose = [[0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 1, 1], [0, 0, 0, 1]]
    for chunk in vx.read_chunks(path, 4000):
        np.testing.assert_allclose(chunk.metadata["poses"], [pose], atol=1e-15)

    vx.write(tmp_path / "room.laz", vx.read_chunks(path, 4000))
    back = vx.read(tmp_path / "room.laz")
    assert (back.metadata["poses"], back.metadata["evlrs"]) == (chunk.metadata["poses"], [])
    assert main(["annotate", str(path), "-o", str(tmp_path / "out"), "--with", "normals"]) == 0
    for normals in (vx.normals(back), vx.read(tmp_path / "out/room.laz")["normals"]):
        assert ((normals * ([10, 20, 1] - back.points)).sum(axis=1) > 0).all()


def test_a_stream_of_two_files_does_not_get_the_poses_of_the_first(tmp_path):
    paths = [write_e57(tmp_path / f"{x}.e57", scan(np.eye(3), at=(x, 0, 0))) for x in (1, 9)]
    vx.write(tmp_path / "a.laz", map(vx.read, paths))
    assert "poses" not in vx.read(tmp_path / "a.laz").metadata


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf_8(tmp_path):
    path = write_e57(tmp_path / "a.e57", scan(np.eye(3)))
    path = path.rename(tmp_path / os.fsdecode(b"caf\xe9.e57"))
    np.testing.assert_array_equal(vx.read(path).points, np.eye(3))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match=r"caf.\.e57: the file is cut off, damaged"):
        vx.read(path)
