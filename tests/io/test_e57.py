import numpy as np
import pytest

import voxlens as vx

pye57 = pytest.importorskip("pye57")


def test_scans_land_where_their_poses_put_them(scan_path):
    cloud = vx.read(scan_path("two_scans.e57"))
    ends = [[-42.6395, 1.8726, 0.6667], [-44.1194, 0.7053, -0.6077]]
    np.testing.assert_allclose(cloud.points[[0, -1]], ends, atol=1e-4)
    assert (len(cloud), cloud["scan"][0], cloud["scan"][-1]) == (6, 0, 1)


def test_long_scans_give_their_common_fields_and_nan_for_invalid_points(tmp_path, rng):
    points = rng.random((70_000, 3), np.float32).astype(float)
    fields = {f"cartesian{axis}": points[:, i] for i, axis in enumerate("XYZ")}
    fields |= {f"color{name}": np.full(70_000, 7) for name in ("Red", "Green", "Blue")}
    extra = {"intensity": points[:, 0], "cartesianInvalidState": 2 * (np.arange(70_000) == 5)}
    with pye57.E57(str(path := tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(fields | extra)
        quarter_turn = np.sqrt([0.5, 0, 0, 0.5])
        file.write_scan_raw(fields, rotation=quarter_turn, translation=np.array([5e6, 0, 0]))
    with pytest.warns(UserWarning, match="'intensity'.*not every scan"):
        cloud = vx.concatenate(vx.read_chunks(path, 50_000))
    expected = np.concatenate([points, points[:, [1, 0, 2]] * [-1, 1, 1] + [5e6, 0, 0]])
    expected[5] = np.nan
    np.testing.assert_allclose(cloud.points, expected, rtol=0, atol=1e-8)
    assert list(cloud.attributes) == ["scan", "colors"]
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
