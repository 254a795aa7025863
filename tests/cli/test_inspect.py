import json

import numpy as np
import pytest
from scipy.spatial import KDTree

import voxlens as vx


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture
def scan(tmp_path, rng):
    points = rng.uniform(0, 5, (2000, 3))
    points[::100, 1] = np.nan
    vx.write(tmp_path / "scan é.npz", points)
    return tmp_path / "scan é.npz"


def test_lone_star(voxlens, scan_path):
    status, out, _ = voxlens("inspect", scan_path("lone_star.laz"), "--voxel-size", 0.1, "--json")
    report = strict_json(out)
    assert status == 0
    assert (report["points"], report["dropped"], report["voxels"]) == (518_862, 0, 174_980)


@pytest.mark.parametrize("name", [str(device) for device in vx.devices()])
def test_report_agrees_with_scipy(voxlens, scan, name):
    report = strict_json(
        voxlens("inspect", scan, "--voxel-size", 1, "--json", "--device", name).out
    )
    points = vx.read(scan).points
    points = points[np.isfinite(points).all(axis=1)]
    _, voxel = np.unique(np.floor(points), axis=0, return_inverse=True)
    centroids = np.array([points[voxel == v].mean(axis=0) for v in range(125)])
    distances, nearest = KDTree(centroids).query(points, 3)
    z = np.average(centroids[nearest, 2], axis=1, weights=1 / (distances + 1e-8))
    assert 1 <= report.pop("mean_hit_probes") < 2
    assert report == {
        "points": 2000,
        "dropped": 20,
        "voxels": 125,
        "voxel_size": 1,
        "device": name,
        "load_factor": 125 / 256,
        "interpolation_rmse": pytest.approx(np.sqrt(np.mean((z - points[:, 2]) ** 2))),
    }


def test_no_file_means_the_sample_scan_and_a_chosen_size(voxlens):
    report = strict_json(voxlens("inspect", "--json").out)
    cloud = vx.sample_scan()
    assert report["points"] == len(cloud)
    assert 100 < report["voxels"] == len(vx.voxelize(cloud, report["voxel_size"])) < len(cloud)


@pytest.mark.parametrize(
    ("points", "voxels"),
    [(np.empty((0, 3)), 0), (np.full((4, 3), np.nan), 0), (np.ones((4, 2)), 1)],
    ids=["empty", "all NaN", "2-D"],
)
def test_clouds_without_an_error_to_report(voxlens, tmp_path, points, voxels):
    path = tmp_path / "odd.npz"
    vx.write(path, points)
    report = strict_json(voxlens("inspect", path, "--json").out)
    assert (report["points"], report["voxels"]) == (len(points), voxels)
    assert report["interpolation_rmse"] is None
    assert voxlens("inspect", path, "--figure", tmp_path / "odd.png").status == 0


def test_text_report(voxlens, scan):
    status, out, _ = voxlens("inspect", scan, "--voxel-size", 1)
    assert status == 0
    assert all(words in out for words in ("scan é.npz", "2,000 (20 not finite", "125 (15.8 points"))


def test_figure_replaces_a_file_only_when_told_to(voxlens, scan, tmp_path):
    figure = tmp_path / "out.PNG"
    figure.write_text("old")
    assert voxlens("inspect", scan, "--figure", figure).failed_with("out.PNG", "--overwrite")
    assert figure.read_text() == "old"
    outcome = voxlens("inspect", scan, "--figure", figure, "--overwrite", "--json")
    assert strict_json(outcome.out)["points"] == 2000
    assert figure.read_bytes().startswith(b"\x89PNG")


def test_failures_name_their_cause(voxlens, scan, tmp_path):
    assert voxlens("inspect", tmp_path / "absent.laz").failed_with("absent.laz", "No such file")
    assert voxlens("inspect", scan, "--device", "cuda:99").failed_with("cuda:99", "host")
    assert voxlens("inspect", scan, "--voxel-size", 1e-300).failed_with("voxel_size", "int64")
    scan.write_bytes(scan.read_bytes()[:1000])
    assert voxlens("inspect", scan).failed_with("scan é.npz")


@pytest.mark.parametrize(
    ("name", "size", "voxels"),
    [
        ("autzen_trim.laz", 5, 25_968),
        ("nebraska_1_4.las", 1, 9_058),
        ("extrabytes.las", 100, 787),
        ("sweep_source.ply", 0.25, 6_167),
        ("sweep_target.pcd", 0.25, 6_147),
        ("room_scan1.pcd", 0.05, 27_906),
        ("office1.pcd", 0.02, 67_102),
        ("table_mug.pcd", 0.01, 9_387),
        ("autzen_utm.pcd", 50, 505),
        ("autzen.pts", 10, 7),
        ("autzen_bmx.txt", 1, 103),
        ("extra_fields.ply", 1, 1),
        ("topography.laz", 2, 41_406),
    ],
)
def test_real_scans_have_the_voxels_that_numpy_counts(voxlens, scan_path, name, size, voxels):
    status, out, _ = voxlens("inspect", scan_path(name), "--voxel-size", size, "--json")
    assert (status, strict_json(out)["voxels"]) == (0, voxels)


def test_voxels_are_cubes_where_z_is_in_feet(voxlens, scan_path):
    path = scan_path("bmx_2010.las")
    status, out, err = voxlens("inspect", path, "--voxel-size", 3, "--json")
    cubes = np.unique(np.floor(vx.read(path).points / (3, 3, 3 * 3937 / 1200)), axis=0)
    assert (status, err, strict_json(out)["voxels"]) == (0, "", len(cubes))
