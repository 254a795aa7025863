"""Downsampling invents no value: in memory, in pieces, and merged from pickles."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import voxlens as vx
from survey_cases import assert_same_cloud, assert_same_values, declaring, gappy_cloud, pieces

RELEASED = Path(__file__).parents[1] / "release" / "0.1.0" / "files" / "accumulator-centroid.pickle"


@pytest.fixture(params=["in memory", "added", "merged"])
def downsample(request, device):
    def run(cloud, size=1, **options):
        if request.param == "in memory":
            return vx.voxel_downsample(cloud, size, **options, device=device)
        total = vx.VoxelAccumulator(size, **options, device=device)
        for piece in pieces(cloud, [len(cloud) // 3, 2 * len(cloud) // 3]):
            if request.param == "added":
                total.add(piece)
                continue
            part = vx.VoxelAccumulator(size, **options, device="host")
            part.add(piece)
            total.merge(pickle.loads(pickle.dumps(part)))
        return total.result()

    return run


def one_voxel(**attributes):
    [count] = set(map(len, attributes.values()))
    return vx.PointCloud(np.zeros((count, 3)), attributes)


def test_a_pulses_fields_come_from_one_real_point(downsample, scan_path):
    pytest.importorskip("laspy")
    cloud = vx.read(scan_path("topography.laz"))
    coarse, firsts = downsample(cloud, 2), cloud[vx.voxelize(cloud, 2).select("first")]
    assert (coarse["return_number"] <= coarse["number_of_returns"]).all()
    for name in ("return_number", "number_of_returns", "gps_time", "scan_direction_flag"):
        assert_array_equal(coarse[name], firsts[name], strict=True)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("rot_0", np.float32([1, -1, -1]), 1),
        ("column_4", [0.25, 0.5, 0.5], 0.25),
        ("gps_time", [nan, 5, 5], nan),
        ("scalar_instance", np.float32([8, 2, 2]), 2),
        ("ring", np.float32([3, 3, 4]), 3),
        ("reflectivity", np.uint16([10, 100, 190]), 100),
        ("intensity", [1, 3, nan], 2),
        ("intensity", np.float16([nan, nan, nan]), nan),
        ("label", [nan, nan, 4], 4),
        ("colors", [[nan, 1, nan], [2, 3, nan], [4, nan, nan]], [3, 2, nan]),
        ("normals", [[0, 0, 1], [0, 0, 1], [nan] * 3], [0, 0, 1]),
        ("normals", [[1, nan, 0], [0, 0, 1], [0, 0, 1]], [0, 0, 1]),
        ("normals", [[0.01, 0, 1], [0.01, 0, -1]], [0.01, 0, 1]),
        ("normals", [[nan] * 3, [0.01, 0, -1], [0.01, 0, 1]], [0.01, 0, -1]),
        ("normals", [[0.48, 0.877, 0], [0.48, -0.877, 0]], [0.48, 0.877, 0]),
        ("normals", [[0.52, 0.854, 0], [0.52, -0.854, 0]], [1, 0, 0]),
        ("normals", [[nan] * 3] * 2, [nan] * 3),
    ],
)
def test_what_one_voxel_becomes(downsample, name, values, expected):
    cloud = one_voxel(**{name: values})
    assert_same_values(downsample(cloud)[name], np.array([expected], cloud[name].dtype))


def test_reduce_overrides_a_meaning_in_either_case(downsample):
    cloud = one_voxel(gps_time=[1.0, 2, 6], treeid=[2.0, 2, 8])
    result = downsample(cloud, reduce={"gps_time": "mean", "treeID": "max"})
    assert (result["gps_time"], result["treeid"]) == (3, 8)


@pytest.mark.parametrize("how", ["mean", "sum", "min", "max", "mode"])
def test_missing_values_take_no_part_in_any_reduction(downsample, rng, how):
    cloud = gappy_cloud(rng)
    del cloud["withheld"]
    no_data = {"height": [-9999], "amplitude": [-1, -2], "treeid": [np.finfo(float).max]}
    result = downsample(cloud, reduce=dict.fromkeys(no_data, how))
    inverse = vx.voxelize(cloud, 1).inverse
    plain = {"mode": lambda v: max(sorted(v), key=list(v).count)}.get(how) or getattr(np, how)
    for name, declared in no_data.items():
        for j, absent in enumerate(declared):
            values = cloud[name].reshape(len(cloud), -1)[:, j]
            present = (values != absent) & ~np.isnan(values)
            voxels = [values[present & (inverse == voxel)] for voxel in range(len(result))]
            expected = np.array([plain(each) if len(each) else absent for each in voxels])
            expected = expected if values.dtype.kind == "f" else np.rint(expected)
            assert_allclose(result[name].reshape(len(result), -1)[:, j], expected, 1e-14)


@pytest.mark.parametrize("keep", ["centroid", "first", "lowest"])
def test_withheld_points_are_left_out_with_one_warning(downsample, rng, keep):
    cloud = gappy_cloud(rng)
    with pytest.warns(UserWarning, match=f"^{cloud['withheld'].sum()} withheld points") as caught:
        result = downsample(cloud, keep=keep)
    assert len(caught) == 1
    assert_same_cloud(result, vx.voxel_downsample(cloud[cloud["withheld"] == 0], 1, keep=keep))


def test_withheld_points_stay_once_the_flag_is_deleted(downsample, device):
    cloud = vx.PointCloud([[0, 0, 10], [0, 0, 10], [0, 0, -30]], {"withheld": [False, False, True]})
    with pytest.warns(UserWarning, match="1 withheld point is left out"):
        assert downsample(cloud, 100, origin=-50).points[:, 2].tolist() == [10]
    assert vx.voxelize(cloud, 100, origin=-50, device=device).counts.tolist() == [3]
    del cloud["withheld"]
    assert_allclose(downsample(cloud, 100, origin=-50).points[:, 2], [-10 / 3])


@pytest.mark.parametrize(
    ("dtype", "no_data", "scale"),
    [("i2", -9999, None), ("f8", 1.797e308, None), ("f4", -9999.9, None), ("u2", 65535, 0.01)],
)
def test_a_las_files_no_data_is_skipped_and_written_back(
    downsample, tmp_path, dtype, no_data, scale
):
    laspy = pytest.importorskip("laspy")
    scaling = {"scales": np.array([scale]), "offsets": np.array([5.0])} if scale else {}
    las = laspy.create(point_format=6)
    las.add_extra_dim(laspy.ExtraBytesParams("Amplitude", dtype, no_data=[no_data], **scaling))
    las.x = [0, 0, 0, 0, 9]
    las.points.array["Amplitude"] = [10, 10, 10, no_data, no_data]
    las.write(tmp_path / "in.las")
    vx.write(tmp_path / "out.las", downsample(vx.read(tmp_path / "in.las")))
    out = laspy.read(tmp_path / "out.las")
    assert_array_equal(out.points.array["Amplitude"], np.array([10, no_data], dtype), strict=True)
    [declared] = out.header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    assert declared.no_data == np.array(no_data, dtype)


def test_clouds_that_declare_other_no_data_do_not_mix():
    accumulator = vx.VoxelAccumulator(1)
    accumulator.add(declaring(one_voxel(height=[1.0]), height=-9999))
    with pytest.raises(ValueError, match=r"no-data of its 'height' is 0\.0, not -9999\.0"):
        accumulator.add(declaring(one_voxel(height=[1.0]), height=0))


def test_an_accumulator_of_the_release_merges_with_its_like():
    old, total = pickle.loads(RELEASED.read_bytes()), vx.VoxelAccumulator(1)
    total.merge(old)
    assert_same_cloud(total.result(), old.result())
    cloud, new = old.result(), vx.VoxelAccumulator(1)
    cloud["withheld"][:] = False
    new.add(cloud)
    with pytest.warns(UserWarning, match=r"other reduces by .*'gps_time': 'mean'") as why:
        new.merge(old)
    assert len(why) == 1
    assert_array_equal(new.result()["gps_time"], cloud["gps_time"])
    with pytest.warns(UserWarning, match=r"other reduces by .*'gps_time': 'first'"):
        total.merge(new)
    assert_array_equal(total.counts, 2 * old.counts + 1)
    assert_allclose(total.result()["gps_time"], cloud["gps_time"], 1e-15)
    assert_array_equal(total.result()["return_number"], cloud["return_number"])
    new = vx.VoxelAccumulator(
        1, reduce=eval(str(why[0].message).split(" by ")[1].split(", not")[0])
    )
    new.add(cloud)
    new.merge(old)
    assert_array_equal(new.counts, old.counts + 1)
    assert_allclose(new.result()["gps_time"], cloud["gps_time"], 1e-15)
