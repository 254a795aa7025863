"""A cloud, a grid and a map show themselves in a notebook."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import voxlens as vx
from cards import Card

pytest.importorskip("pyproj")
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CAMERA = {"viewpoint": [0, 0, 0, 0, 1, 0, 0]}


def as_map(cloud, size=1.0, device=None):
    world = vx.VoxelMap(size, device=device)
    world.add(cloud)
    return world


KINDS = {"cloud": lambda cloud, size=1: cloud, "grid": vx.voxelize, "map": as_map}


@pytest.fixture(params=KINDS)
def made(request):
    return KINDS[request.param]


def test_a_survey_gives_its_bounds_crs_and_attributes(scan_path):
    card = Card(vx.read(scan_path("bmx_2010.las")))
    assert card.rows["y (m)"] == ["259222.190", "259264.090", "41.900"]
    assert card.rows["z (US ft)"] == ["422.930", "434.510", "11.580"]
    assert card.fact("CRS") == "NAD83 / Oregon LCC (m) + NAVD88 height (ftUS)"
    assert "uint16[3]: colors" in card.fact("attributes").split("\n")
    assert card.alt == "PointCloud: 829 points, float64, from above, in its own colours"


@pytest.mark.parametrize("name", ["lone_star.laz", "office1.pcd", "chablais.laz", "mvk_thin.las"])
def test_a_real_scan_is_small_and_needs_no_stylesheet(scan_path, name):
    card = Card(vx.read(scan_path(name)))
    assert 10_000 < len(card.html) < 34_000
    assert card.tags <= {"div", "b", "img", "table", "tbody", "tr", "th", "td", "br"}
    assert "color:" not in card.html and "background" not in card.html


def test_noise_is_small_too(rng):
    cloud = vx.PointCloud(
        rng.random((300_000, 3)) * (4, 3, 0), {"colors": rng.random((300_000, 3))}
    )
    assert len(cloud._repr_html_()) < 34_000


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("row", [0, 40_001, 499_999])
def test_bounds_are_those_of_all_the_finite_points(rng, row, dtype):
    points = rng.random((500_000, 3)).astype(dtype)
    points[row] = -7, 9, 0.5
    points[[5, 40_000, 499_998]] = (np.nan, 99, 0), (-99, np.inf, 0), (99, 0, -np.inf)
    for thing, words in (
        (vx.PointCloud(points), "3 not finite"),
        (vx.voxelize(points, 0.5), "3 dropped"),
    ):
        card = Card(thing)
        assert card.rows["x (scan units)"] == ["-7.000", "1.000", "8.000"]
        assert card.rows["y (scan units)"] == ["0.000", "9.000", "9.000"]
        assert words in card.text


def test_degrees_and_tiny_clouds_have_enough_digits():
    degrees = Card(vx.PointCloud([[9.12345678, 45, 1], [12, 46, 2]], crs="EPSG:4326"))
    assert degrees.rows["x (°)"][0] == "9.12345678"
    tiny = Card(vx.PointCloud([[1, 1], [1.00002, 1.00001]]))
    assert tiny.rows["x (scan units)"] == ["1.00000000", "1.00002000", "0.00002000"]


@pytest.mark.parametrize(("crs", "flat"), [("EPSG:32612+8228", 1), ("EPSG:4326", 2)])
def test_the_shape_is_true_whatever_the_units(rng, made, crs, flat):
    points = 100 * rng.random((30_000, 3))
    points[:, flat] = 0
    square = vx.PointCloud(points + np.array([500_000, 6_650_000, 0]), crs="EPSG:32612").to_crs(crs)
    if crs == "EPSG:4326" and made is not KINDS["cloud"]:
        thing = vx.voxelize(square, (2e-5, 2e-5, 1))  # a map refuses degrees
    else:
        thing = made(square, 1)
    height, width = Card(thing).drawn.shape
    assert height == pytest.approx(width, rel=0.03)


@pytest.mark.parametrize(
    ("right", "up", "options"),
    [
        ((1, 0, 0), (0, 1, 0), {}),
        ((1, 0, 0), (0, 0, 1), {}),
        ((0, 1, 0), (0, 0, 1), {}),
        ((1, 0, 0), (0, -1, 0), {"metadata": CAMERA}),
        ((1, 0, 0), (0, 0, -1), {"crs": "EPSG:32612+5715"}),  # z is a depth
    ],
)
def test_the_picture_is_upright_also_after_a_pickle(rng, made, right, up, options):
    places = 40 * rng.random((20_000, 2))
    letter_l = places[places.min(axis=1) < 15] @ np.array([right, up])
    card = Card(pickle.loads(pickle.dumps(made(vx.PointCloud(letter_l, **options), 1))))
    corners = [card.drawn[r, c].any() for r in np.s_[:30, -30:] for c in np.s_[:30, -30:]]
    assert corners == [True, False, True, True]


@pytest.mark.parametrize(("metadata", "seen"), [({}, [255, 0, 0]), (CAMERA, [0, 0, 255])])
def test_near_points_hide_far_ones_and_have_their_own_colours(rng, metadata, seen):
    floor = rng.random((5000, 3)) * (1, 1, 0)
    colors = np.repeat(np.uint16([[65535, 0, 0], [0, 0, 65535]]), len(floor), axis=0)
    points = np.vstack([np.add(floor, (0, 0, 0.1)), floor])
    card = Card(vx.PointCloud(points, {"colors": colors}, metadata=metadata))
    assert np.unique(card.rgb[card.drawn], axis=0).tolist() == [seen]


def test_without_colours_the_high_end_is_yellow(rng):
    slope = rng.random((20_000, 2)) @ [[1, 0, 0.1], [0, 1, 0]]
    card = Card(vx.PointCloud(slope, {"colors": np.zeros((20_000, 3))}))
    low, high = (card.rgb[:, end][card.drawn[:, end]].mean(axis=0) for end in (4, -5))
    assert low[2] > low[0] and high[0] > 3 * high[2]


def test_strays_are_in_the_bounds_and_not_in_the_picture(rng, made):
    points = rng.random((20_000, 3)) * (80, 40, 4)
    points[:9] = rng.normal(size=(9, 3)) * 1e4
    card = Card(made(vx.PointCloud(points), 1))
    assert card.drawn.shape[1] == pytest.approx(2 * card.drawn.shape[0], rel=0.05)
    assert card.drawn.mean() > 0.8 and card.alt.endswith("without the outermost points")
    assert card.rows["x (scan units)"][1] == f"{points[:, 0].max():.3f}"


def test_a_few_finite_points_among_many_are_drawn():
    points = np.full((1_000_000, 3), np.nan, np.float32)
    points[[1, 2]] = (0, 0, 0), (4, 1, 0)
    assert Card(vx.PointCloud(points)).drawn.shape[1] > 250


def test_every_device_gives_the_same_page(rng, device):
    points = rng.random((250_000, 3), np.float32) * np.float32([60, 40, 9])
    for make in (vx.voxelize, as_map):
        pages = [make(points, 0.25, device=each)._repr_html_() for each in (device, "host")]
        assert pages[0] == pages[1]


@pytest.mark.parametrize("library", ["torch", "dpnp"])
def test_other_arrays_give_the_same_page(rng, library):
    points = rng.random((500, 3), np.float32)
    theirs = pytest.importorskip(library).asarray(points)
    for make in (vx.voxelize, as_map):
        assert make(theirs, 0.25)._repr_html_() == make(points, 0.25)._repr_html_()


@pytest.mark.parametrize(
    ("points", "is_drawn"),
    [
        (np.empty((0, 3)), False),
        (np.full((3, 3), np.nan), False),
        (np.ones((1, 3)), True),
        (np.zeros((500, 3), np.float32), True),
        (np.outer(np.arange(9), (0, 0, 1)), True),
    ],
)
def test_next_to_nothing(made, points, is_drawn):
    things = [made(vx.PointCloud(points), 1)]
    if made is not as_map:
        things.append(made(vx.PointCloud(points[:, :2]), 1))
    for card in map(Card, things):
        assert (card.alt is not None, "x (scan units)" in card.rows) == (is_drawn, is_drawn)


@pytest.mark.parametrize("size", [1e-320, 1e-300, 1.7e308])
def test_the_ends_of_the_doubles(size):
    card = Card(vx.PointCloud([[-size, 0, size], [size, size, -size]]))
    assert float(card.rows["x (scan units)"][1]) == pytest.approx(size, rel=1e-3, abs=0)
    assert card.drawn.any()


def test_a_batch_shows_its_first_cloud_that_has_points():
    points = [[0, 0, 0], [3, 0, 0], [0, 50, 0]]
    card = Card(vx.voxelize(points, 1, splits=[0, 0, 2, 3]))
    assert card.alt.startswith("VoxelGrid: 3 voxels of 3 points in 3 clouds, cloud 1,")
    assert card.drawn.shape[1] == pytest.approx(4 * card.drawn.shape[0], rel=0.02)
    assert card.rows["y (scan units)"][1] == "50.000"
    assert "0 voxels" in Card(vx.voxelize(np.empty((0, 3)), 1, splits=[0, 0, 0])).text


def test_names_stay_text():
    name = '<script>"$a$" & </td>'
    cloud = vx.PointCloud([[0, 0, 0]], {name: ["oak"], "b\udcff": [1j], "colors": [list("rgb")]})
    cloud.crs = "<img src=x>$b$"
    card = Card(cloud)
    assert card.fact("attributes") == f"text: {name}\ncomplex128: b?\ntext[3]: colors"
    assert card.fact("CRS") == cloud.crs
    assert card.html.encode().startswith(b'<div class="tex2jax_ignore mathjax_ignore">')


def test_hundreds_of_attributes_are_counted():
    cloud = vx.PointCloud([[0, 0]], {f"{'long' * 500}{i}": [i] for i in range(300)})
    card = Card(cloud)
    assert card.fact("attributes").endswith("\nand 260 more") and len(card.html) < 10_000


def test_nothing_heavy_is_imported():
    code = """
import sys, voxlens as vx
assert "PIL" not in sys.modules
points, odometry = [[0, 0, 0], [1, 2, 3]], vx.Odometry()
for thing in (vx.PointCloud(points), vx.voxelize(points, 1), odometry.add(points), odometry):
    thing._repr_html_()
assert not {"matplotlib", "ipywidgets", "markupsafe", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
