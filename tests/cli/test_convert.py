"""`voxlens convert`: its options and what it prints. tests/tiles has what it writes."""

import pytest

import voxlens as vx

pytest.importorskip("laspy")


@pytest.fixture(autouse=True)
def stakes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_text("1 -70.5 -33.5 5\n2 -70.6 -33.6 6\n3 -70.7 -33.7 7\n")


READ = "convert", "in.txt", "--columns", "id,x,y,z"


@pytest.mark.parametrize(
    "bounds", [("--bounds", "-70.65,-34,-70,-33"), ("--bounds=-70.6,-40,0,0",)]
)
def test_negative_bounds(voxlens, bounds):
    assert voxlens(*READ, *bounds, "-o", "out.csv") == (0, "out.csv: 2 points\n", "")
    assert vx.read("out.csv")["id"].tolist() == [1, 2]


def test_the_summary_names_the_zone_and_counts_the_tiles(voxlens):
    line = *READ, "--crs", "EPSG:4326", "--to-crs", "utm", "--tile-size", 1000, "-o", "tiles"
    assert voxlens(*line) == (0, "tiles: 3 tiles of 3 points, in WGS 84 / UTM zone 19S\n", "")
    assert voxlens(*line).failed_with("exists", "--overwrite")
    assert voxlens(*line, "--overwrite", "--attributes", "").status == 0


def test_portable_is_advised_and_works(voxlens):
    assert "--portable" in voxlens(*READ, "-o", "a.pcd").err
    assert voxlens(*READ, "-o", "b.pcd", "--portable").status == 0
    assert vx.read("b.pcd").points.dtype == "float32"


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (("-o", "tiles"), "--tile-size"),
        (("-o", "a.e57"), ".laz"),
        (("-o", "a.copc.laz"), "does not write COPC"),
        (("-o", "a.laz", "--tile-size", "5"), "folder of LAZ tiles"),
        (("-o", "tiles", "--tile-size", "-5"), "positive"),
        (("-o", "a.laz", "--bounds", "1,2,3"), "xmin,ymin,xmax,ymax"),
        (("-o", "a.laz", "--bounds", "5,0,1,1"), "no minimum above"),
        (("-o", "a.laz", "--to-crs", "lambert"), "expected utm, WKT"),
    ],
)
def test_wrong_usage(voxlens, tmp_path, options, advice):
    outcome = voxlens(*READ, *options)
    assert outcome.status == 2 and advice in outcome.err.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["in.txt"]


def test_a_wrong_crs_in_a_real_scan_is_refused_with_a_remedy_that_works(voxlens, scan_path):
    line = "convert", scan_path("lone_star.laz"), "--to-crs", "EPSG:4326", "-o", "out.las"
    assert voxlens(*line).failed_with("lone_star.laz", "geocentric", "with --crs")
    assert voxlens(*line, "--crs", "EPSG:32612").status == 0
    assert vx.info("out.las").bounds.xmin == pytest.approx(-110.8, abs=0.1)
