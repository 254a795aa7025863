import io
import subprocess
import sys

import numpy as np
import pyproj
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import voxlens as vx
from survey_cases import declaring
from voxlens.hashing._theory import expected_probes
from voxlens.inspection import ideal_hit_shares


@pytest.fixture
def ax():
    """Drawn afterwards, since Matplotlib finds many faults only then."""
    figure = Figure()
    yield figure.add_subplot()
    figure.savefig(io.BytesIO(), format="raw")


def table_at(load, layout="linear", count=3000):
    table = vx.HashSet(count, np.int64, 1, layout=layout, max_load_factor=load)
    table.insert(np.arange(count))
    return table


@pytest.mark.parametrize(("layout", "load"), [("linear", 0.3), ("linear", 0.8), ("slab", 3)])
def test_the_ideal_distribution_has_the_known_mean(layout, load):
    shares = ideal_hit_shares(layout, load, 2000)
    assert shares.sum() == pytest.approx(1)
    assert shares @ np.arange(1, 2001) == pytest.approx(expected_probes(layout, load)[0])


@pytest.mark.parametrize(("layout", "load"), [("linear", 0.9), ("slab", 4)])
def test_probe_histogram_shows_every_key_and_theory_fits(ax, layout, load):
    stats = table_at(load, layout, 50_000).stats()
    assert vx.plot.probe_histogram(stats, ax=ax) is ax
    measured, ideal = ax.patches[0].get_data().values, ax.lines[0].get_ydata()
    assert measured.sum() == 50_000
    np.testing.assert_allclose(measured[:2], ideal[:2], rtol=0.1)
    assert {"linear": "slots", "slab": "slabs"}[layout] in ax.get_xlabel()


def test_slot_map_shows_the_slots_around_a_search(ax):
    states = np.zeros(10_000, np.uint8)
    states[7000:7003] = 1, 2, 1
    trace = [vx.ProbeStep(slot, "occupied", False, False) for slot in range(7000, 7003)]
    vx.plot.slot_map(states, trace=trace, most=500, ax=ax)
    first, last = (int(n.replace(",", "")) for n in ax.get_title("left").split()[1::2])
    cells = ax.images[0].get_array().reshape(-1, 3)
    assert len(cells) == last - first + 1
    assert (np.flatnonzero((cells != cells[0]).any(axis=1)) + first).tolist() == [7000, 7001, 7002]
    assert (cells[7000 - first] != cells[7001 - first]).any()


def test_load_charts_plot_what_was_measured(ax):
    high, low = table_at(0.9).stats(), table_at(0.2).stats()
    vx.plot.probes_by_load([high, low], marks={r"$\frac$": low}, ax=ax)
    lines = {line.get_label(): line.get_xydata().tolist() for line in ax.lines}
    assert lines["miss"] == [[s.load_factor, s.mean_miss_probes] for s in (low, high)]
    assert lines["hit"] == [[s.load_factor, s.mean_hit_probes] for s in (low, high)]
    assert vx.plot.memory_by_load([high], ax=ax).lines[-1].get_ydata() == [high.nbytes / 3000]
    assert vx.plot.speed_by_load([0.5], [2e6], ax=ax).lines[-1].get_ydata() == [2]


def test_distance_histogram_leaves_padding_out(ax):
    vx.plot.distance_histogram([[1, 2, np.inf], [2, 3, np.inf]], ax=ax)
    assert ax.patches[0].get_data().values.sum() == 4


def test_neighborhood_is_measured_from_the_query(ax):
    query = np.array([5e5, 4.9e6, 0])
    vx.plot.neighborhood(query, np.add(query, [[0, 1, 0], [0, 0, -2]]), [0.7, 0.3], ax=ax)
    assert ax.collections[0].get_offsets().tolist() == [[1, 0], [0, -2]]


def test_scan_draws_near_points_over_far_ones(ax, rng):
    floor = rng.random((30_000, 3)) * (1, 1, 0)
    colors = np.repeat(np.uint8([[255, 0, 0], [0, 0, 255]]), len(floor), axis=0)
    cloud = vx.PointCloud(np.vstack([np.add(floor, (0, 0, 0.1)), floor]), {"colors": colors})
    image = vx.plot.scan(cloud, ax=ax).images[0].get_array()
    assert np.unique(image[image[..., 3] > 0], axis=0).tolist() == [[255, 0, 0, 255]]


@pytest.mark.parametrize("white", [1.0, 255, 255.0001, 65535])
def test_scan_knows_the_range_of_colours(ax, white):
    vx.plot.scan(vx.PointCloud([[0, 0]], {"colors": [[white, white, 0]]}), ax=ax)
    assert ax.collections[0].get_facecolor().tolist() == [[1, 1, 0, 1]]


@pytest.mark.parametrize("values", [[1.5, np.nan], [r"$\frac$", "_b"], [[1, 2], [3, 4]], [7, 7]])
def test_scan_colours_by_any_attribute_of_any_name(ax, values):
    name = r"$\frac$"
    vx.plot.scan(vx.PointCloud([[0, 0], [1, 1]], {name: values}), name, title=name, ax=ax)
    assert len(ax.collections[0].get_offsets()) == 2


@pytest.mark.parametrize("points", [np.empty((0, 3)), np.full((2, 3), np.nan), np.ones((9, 2))])
def test_overview_of_next_to_nothing(points):
    figure = vx.plot.overview(points, vx.voxelize(points, 1), r"$\frac$")
    figure.savefig(io.BytesIO(), format="raw")
    assert len(figure.axes) == 3


def test_overview_needs_neither_pyplot_nor_widgets():
    code = (
        "import sys, voxlens as vx; vx.plot.overview([[0, 0, 0]], vx.voxelize([[0, 0, 0]], 1));"
        "assert not {'matplotlib.pyplot', 'ipywidgets'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_class_has_one_colour_in_every_cloud(ax):
    for classes in ([2, 6], [6, 1]):
        cloud = vx.PointCloud([[0, 0], [1, 1]], {"classification": classes})
        vx.plot.scan(cloud, "classification", ax=ax)
    first, second = (points.get_facecolor().tolist() for points in ax.collections)
    assert first[0] != first[1] == second[0]
    assert [text.get_text() for text in ax.get_legend().texts] == ["1 unclassified", "6 building"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("no_data", [-9999, np.finfo(float).max, np.finfo(float).min])
def test_no_data_is_grey_and_outside_the_colour_scale(ax, no_data):
    cloud = vx.PointCloud([[0, 0], [1, 0], [2, 1]], {"depth": [10.0, 12, no_data]})
    vx.plot.scan(declaring(cloud, depth=no_data), "depth", ax=ax)
    assert ax.child_axes[0].get_ylim() == (10, 12)
    assert to_hex(ax.collections[0].get_facecolor()[2]) == "#b8bec6"


def test_each_axis_is_labelled_with_its_own_unit(ax, rng):
    cloud = vx.PointCloud(rng.random((50, 3)), crs=pyproj.CRS("EPSG:32612+8228"))
    vx.plot.scan(cloud, view="xz", ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x (m)", "z (ft)")
    assert ax.child_axes[0].get_ylabel() == "z (ft)"
    errors = vx.plot.overview(cloud, vx.voxelize(cloud.points, 0.5)).axes[2]
    assert errors.child_axes[0].get_ylabel() == "error in z (ft)"
    vx.plot.neighborhood([0, 0, 0], [[1, 0, 2]], [1], unit=("m", "m", "ft"), ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x from the query (m)", "z from the query (ft)")
    with pytest.raises(ValueError, match="unit is"):
        vx.plot.scan(cloud, unit=("m", "m"), ax=ax)


@pytest.mark.parametrize("count", [2000, 30_000])  # as dots, and as an image
@pytest.mark.parametrize("view", ["xy", "xz"])
@pytest.mark.parametrize("crs", ["EPSG:32612+8228", "EPSG:4326"])
def test_a_cube_is_drawn_square_whatever_the_units(ax, rng, crs, view, count):
    cube = vx.PointCloud(100 * rng.random((count, 3)) + (500_000, 6_650_000, 0), crs="EPSG:32612")
    stored = cube.to_crs(crs)
    vx.plot.scan(stored, view=view, ax=ax)
    width, height = np.ptp(stored.points[:, [0, "xyz".index(view[1])]], axis=0)
    assert height * ax.get_aspect() == pytest.approx(width, rel=0.01)
    for image in ax.images:
        assert image.get_array().shape[0] == pytest.approx(image.get_array().shape[1], abs=3)
