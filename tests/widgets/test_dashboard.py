import gc
import re
import warnings

import ipywidgets
import numpy as np
import pytest
from matplotlib.figure import Figure

import voxlens as vx
from voxlens.widgets import _stage
from widget_user import (
    canvas,
    click_point,
    control,
    drawn_colors,
    drawn_places,
    drawn_rows,
    enter,
    in_picture,
    markup,
    part_of,
    words,
)

HOSTILE = "<img src=x onerror=alert(1)>"


def test_a_click_selects_the_voxels_key_and_the_neighbours(cloud, device):
    dashboard = vx.explore(cloud, 0.5, device=str(device).removesuffix("-as-gpu"))
    point = click_point(dashboard, 100)
    assert dashboard.neighbors.query == point == 101  # row 7 is not drawn
    assert dashboard.probes.key == tuple(np.floor(cloud.points[point] / 0.5))
    grid = vx.voxelize(cloud, 0.5)
    nearest = vx.knn(grid.centroids, cloud.points[[point]], 3)[1][0]
    np.testing.assert_array_equal(dashboard.neighbors.indices, nearest)
    dashboard.probes.key = grid.keys[33]
    assert grid.inverse[dashboard.neighbors.query] == 33
    dashboard.neighbors.query = 7
    assert "not finite" in words(dashboard.neighbors)


def test_every_setting_reaches_every_view(cloud):
    dashboard = vx.explore(cloud, 0.5)
    control(dashboard, "Coarser").click()
    for label, value in {"Hash": "spatial", "Layout": "slab", "Device": "host"}.items():
        enter(dashboard, label, value)
    enter(dashboard, "Interpolate", "intensity")
    dashboard.neighbors.k = 2
    grid = vx.voxelize(cloud, 1, layout="slab", hash="spatial")
    assert (dashboard.voxel_size, str(dashboard.grid.device)) == (1, "host")
    assert dashboard.probes.stats == grid.table.stats()
    assert (dashboard.load.layout_name, dashboard.load.hash_name) == ("slab", "spatial")
    errors = grid.interpolate(grid.pool(cloud["intensity"]), 2) - cloud["intensity"]
    assert f"{np.nanmean(errors**2) ** 0.5:.3g}RMS error in intensity" in words(dashboard, "tiles")
    assert f"3,000points, 1 not finite{len(grid)}voxels" in words(dashboard, "tiles")
    assert words(dashboard, "legend").startswith("intensity")
    control(dashboard, "Next worst").click()
    assert dashboard.neighbors.query == np.nanargmax(np.abs(errors))
    dashboard._tabs.selected_index = 2
    assert f"of {len(grid)}" in words(dashboard.load, "note")
    assert not words(dashboard, "message")


def test_labels_are_not_blended(cloud):
    dashboard = vx.explore(cloud, 1)
    dashboard.attribute = "classification"
    control(dashboard, "Next worst").click()
    assert dashboard.neighbors.weights.tolist() == [1, 0, 0]
    assert {int(dashboard.neighbors.value), cloud["classification"][dashboard.neighbors.query]} == {
        2,
        6,
    }
    assert "labels restored wrongly" in words(dashboard, "tiles")


def test_every_colouring_has_its_own_colours_and_a_legend(cloud):
    dashboard = vx.explore(cloud, 0.5)
    seen, names = set(), control(dashboard, "Colour by")._options_labels
    assert {"note", "points per voxel", "probe length", "interpolation error"} < set(names)
    for name in names:
        enter(dashboard, "Colour by", name)
        seen.add(drawn_colors(dashboard).tobytes())
        assert name.removeprefix("interpolation ") in words(dashboard, "legend")
        assert not words(dashboard, "message")
    assert len(seen) == len(names)


def test_map_coordinates_keep_their_detail_and_thinning_is_only_for_display(cloud, monkeypatch):
    monkeypatch.setattr(_stage, "MOST_DRAWN", 500)
    dashboard = vx.explore(cloud, 0.5)
    assert "500 of the 2,999 points in view are drawn" in words(dashboard, "note")
    assert dashboard.grid.counts.sum() == 2999
    drawn, real = drawn_places(dashboard), cloud.points[drawn_rows(dashboard)]
    np.testing.assert_allclose(drawn, real, rtol=0, atol=1e-5)


@pytest.mark.parametrize("size", [0, -1, 1e-300])
def test_a_bad_voxel_size_keeps_the_last_good_state(cloud, size):
    dashboard = vx.explore(cloud, 0.5)
    grid = dashboard.grid
    enter(dashboard, "Voxel size", size)
    assert "voxel size" in words(dashboard, "message").lower()
    with pytest.raises(ValueError, match="voxel_size"):
        dashboard.voxel_size = size
    assert dashboard.grid is grid
    assert (dashboard.voxel_size, control(dashboard, "Voxel size").value) == (0.5, str(size))


@pytest.mark.parametrize("typed", ["abc", "0,5", "", "nan", HOSTILE])
@pytest.mark.parametrize("label", ["Voxel size", "Point"])
def test_what_is_no_number_is_refused_each_time_and_stays_to_be_mended(cloud, label, typed):
    dashboard = vx.explore(cloud[:50], 0.5)
    before, box = (dashboard.grid, dashboard.neighbors.query), control(dashboard, label)
    enter(dashboard, label, typed)
    said = words(dashboard, "message")
    assert said.startswith(f"{label} is {typed!r}; expected a")
    assert (box.value, dashboard.grid, dashboard.neighbors.query) == (typed, *before)
    enter(dashboard, "Colour by", "x")
    assert words(dashboard, "message") == said
    box._handle_custom_msg({"event": "submit"}, [])  # a second Enter
    assert words(dashboard, "message") == said
    enter(dashboard, label, " 2 ")
    assert (box.value, words(dashboard, "message")) == ("2", "")


def test_opening_files_good_and_bad(cloud, tmp_path):
    dashboard = vx.explore(cloud, 0.5)
    grid, box = dashboard.grid, part_of(dashboard, "FileBar")._path
    (tmp_path / "bad.ply").write_text("ply\nnonsense")
    np.save(tmp_path / "void.npy", np.full((3, 3), np.nan))
    for name in ("bad.ply", "void.npy", "absent.las"):
        box.value = str(tmp_path / name)
        assert name in words(dashboard, "message")
        assert dashboard.grid is grid
    np.save(tmp_path / "one.npy", np.ones((1, 3)))
    box.value = str(tmp_path / "one.npy")
    assert (len(dashboard.grid), dashboard.color_by, words(dashboard, "message")) == (1, "z", "")


def test_names_stay_text(cloud, tmp_path):
    named = vx.PointCloud(cloud.points, {HOSTILE: cloud["intensity"], "label": [HOSTILE] * 3000})
    vx.write(tmp_path / f"{HOSTILE}.npz", named)
    dashboard = vx.explore(tmp_path / f"{HOSTILE}.npz")
    dashboard.attribute, dashboard.color_by = HOSTILE, "label"
    for kind in ("title", "tiles", "legend", "answer", "table"):
        assert HOSTILE in words(dashboard, kind)
        assert "<img" not in markup(dashboard, kind)


def test_a_plain_string_is_text_wherever_it_is_shown(cloud):
    answer = vx.explore(cloud[:50], 1).neighbors._answer
    answer.value = HOSTILE
    assert answer.value == "&lt;img src=x onerror=alert(1)&gt;"


def test_flat_points_and_vector_attributes(cloud):
    dashboard = vx.explore(vx.PointCloud(cloud.points[:, :2], cloud.attributes))
    dashboard.attribute, dashboard.color_by = "colors", "interpolation error"
    assert (len(dashboard.probes.key), dashboard.neighbors.value.shape) == (2, (3,))


def test_refresh_reads_a_changed_cloud(cloud):
    dashboard = vx.explore(cloud, 1)
    cloud.points[:, 2] = 0
    cloud["fresh"] = cloud["intensity"]
    dashboard.refresh()
    dashboard.attribute = "fresh"
    assert len(dashboard.grid) == 100


def test_use_leaks_no_figures_or_widgets_and_closing_frees_them(cloud):
    def census():
        gc.collect()
        things = gc.get_objects()
        return [[x for x in things if kind in type(x).__mro__] for kind in (Figure, vx.VoxelGrid)]

    def counts():
        return [len(now) - len(then) for now, then in zip(census(), earlier, strict=True)]

    earlier = census()  # held, so that what other tests left cannot be freed between two counts
    registry = ipywidgets.widgets.widget._instances
    at_first = len(registry)
    dashboard = vx.explore(cloud, 0.5)
    dashboard._tabs.selected_index = 2
    before = counts(), len(registry)
    for step in range(1, 4):
        dashboard.load.load_factor = dashboard.voxel_size = step / 5
    assert (counts(), len(registry)) == before
    dashboard.close()
    assert len(registry) == at_first


def test_a_fault_in_a_callback_is_not_passed_off_as_a_message(cloud, callback_errors, monkeypatch):
    dashboard = vx.explore(cloud, 0.5)
    monkeypatch.setattr(dashboard, "_scale", lambda factor: 1 / 0)
    control(dashboard, "Finer").click()
    assert isinstance(callback_errors.pop(), ZeroDivisionError)


@pytest.mark.parametrize(
    ("size", "finer", "coarser"), [(4, 2, 5), (6, 5, 10), (8, 5, 10), (1, 0.5, 2), (0.2, 0.1, 0.5)]
)
def test_finer_and_coarser_skip_no_round_size(cloud, size, finer, coarser):
    dashboard = vx.explore(cloud[:50], size)
    for label, expected in (("Finer", finer), ("Coarser", coarser)):
        dashboard.voxel_size = size
        control(dashboard, label).click()
        assert dashboard.voxel_size == expected


def test_an_absent_key_outlasts_a_change_of_hash(cloud):
    dashboard = vx.explore(cloud, 1)
    dashboard.probes.key = (1, 2, 3)
    dashboard.hash_name = "spatial"
    assert dashboard.probes.key == (1, 2, 3)
    assert dashboard.probes.trace == dashboard.grid.table.trace((1, 2, 3))


def test_the_librarys_warnings_show_in_the_page_and_in_python(cloud):
    with pytest.warns(UserWarning, match="1 withheld point") as caught:
        dashboard = vx.explore(vx.PointCloud(cloud.points, {"withheld": np.arange(3000) == 1}))
    assert words(dashboard, "warnings") == str(caught[0].message)
    dashboard.show(cloud)
    assert not words(dashboard, "warnings")
    with warnings.catch_warnings(record=True, action="default"):
        for _ in range(2):
            control(dashboard, "Download").click()
            assert words(dashboard, "warnings").startswith("point cloud-0.5.ply: PLY cannot hold")
            part_of(dashboard, "FileBar")._format.value = "npz"
            control(dashboard, "Download").click()
            assert not words(dashboard, "warnings")
            part_of(dashboard, "FileBar")._format.value = "ply"


def test_a_download_is_of_the_scans_own_format_if_that_can_be_written(tmp_path, rng):
    points = rng.random((30, 3))
    vx.write(tmp_path / "a.LAZ", points)
    np.save(tmp_path / "b.npy", points)
    dashboard = vx.explore(points)
    for source, suffix in (
        (tmp_path / "a.LAZ", "laz"),
        (tmp_path / "b.npy", "ply"),
        (vx.PointCloud(points, crs="EPSG:32612"), "laz"),
        (points[:, :2], "npz"),
    ):
        dashboard.show(source)
        assert part_of(dashboard, "FileBar")._format.value == suffix


def test_the_page_follows_a_new_scan_though_an_observer_raises(cloud):
    dashboard = vx.explore(cloud, 1)
    dashboard.observe(lambda change: 1 / 0, "grid")
    with pytest.raises(ZeroDivisionError):
        dashboard.show(cloud[:500], 1)
    assert "500points" in words(dashboard, "tiles")
    assert "ZeroDivisionError" in words(dashboard, "message")
    point = click_point(dashboard, 20)
    assert f"Point {point} gets" in words(dashboard.neighbors)
    with pytest.raises(ZeroDivisionError):
        dashboard.voxel_size = 2
    assert float(control(dashboard, "Voxel size").value) == dashboard.grid.voxel_size[0] == 2


def test_an_observer_finds_the_page_up_to_date_and_may_change_it(cloud):
    dashboard, keys = vx.explore(cloud, 1), []

    def follow(change):
        keys.append(dashboard.probes.key)
        dashboard.color_by = "x"

    dashboard.neighbors.observe(follow, "query")
    before = dashboard.neighbors.query
    control(dashboard, "Next worst").click()
    assert dashboard.neighbors.query != before
    assert keys == [tuple(np.floor(cloud.points[dashboard.neighbors.query]))]
    assert words(dashboard, "legend").startswith("x")


def test_a_group_of_changes_is_made_or_undone_as_a_whole(cloud):
    dashboard, grids = vx.explore(cloud, 1), []
    dashboard.observe(lambda change: grids.append(change.new), "grid")
    with dashboard.hold_trait_notifications():
        dashboard.voxel_size, dashboard.layout_name = 2, "slab"
    with pytest.raises(TypeError, match="voxel_size is '3'"), dashboard.hold_trait_notifications():
        dashboard.layout_name, dashboard.voxel_size = "linear", "3"
    assert [(grid.voxel_size[0], grid.table.layout) for grid in grids] == [(2, "slab")]
    assert (dashboard.layout_name, dashboard.load.layout_name) == ("slab", "slab")


@pytest.mark.parametrize(
    ("tab", "name", "value"),
    [
        ("", "voxel_size", np.float32(0.5)),
        ("neighbors", "query", np.uint8(9)),
        ("load", "load_factor", np.float32(0.75)),
        ("analysis", "k", np.int64(5)),
        ("analysis", "radius", np.array(2)),
        ("sizes", "tolerance", np.int16(1)),
    ],
)
def test_a_trait_takes_numpys_numbers_and_no_text(cloud, tab, name, value):
    dashboard = vx.explore(cloud[:50], 1)
    part = getattr(dashboard, tab, dashboard)
    setattr(part, name, value)
    with pytest.raises(TypeError, match=f"{name} is '1'; expected"):
        setattr(part, name, "1")
    assert getattr(part, name) == value
    assert type(getattr(part, name)) in (int, float)


def test_an_action_paints_the_points_only_if_their_colours_change(cloud, monkeypatch):
    dashboard, painted = vx.explore(cloud, 1), []
    monkeypatch.setattr(dashboard.view, "repaint", lambda: painted.append(dashboard.color_by))
    for dashboard.color_by in ("x", "outliers", "interpolation error"):
        dashboard.voxel_size *= 2
        dashboard.neighbors.query += 1
    assert painted == ["x", "outliers", "interpolation error", "interpolation error"]


def test_legends_name_every_class_and_invent_no_range(cloud, monkeypatch):
    monkeypatch.setattr(_stage, "MOST_DRAWN", 100)
    cloud["classification"][1000] = 18
    cloud["gps_time"] = 310_245_400 + np.linspace(0, 20, len(cloud))
    cloud["constant"] = np.full(len(cloud), 7.5)
    dashboard = vx.explore(cloud, 1)
    assert 1000 not in drawn_rows(dashboard)
    dashboard.color_by = "classification"
    assert words(dashboard, "legend") == "classification 2 ground 6 building 18 high noise"
    dashboard.color_by = "constant"
    assert words(dashboard, "legend") == "constant 7.5"
    dashboard.color_by = "gps_time"
    assert re.fullmatch(r"gps_time ≤ 310245400\.\d≥ 310245419\.\d", words(dashboard, "legend"))


@pytest.mark.parametrize("name", ["autzen_trim.laz", "office1.pcd"])
def test_a_scan_opens_whole_and_a_depth_cameras_from_the_front(scan_path, name):
    dashboard = vx.explore(scan_path(name))
    eye, target, up = np.reshape(canvas(dashboard).camera, (3, 3))
    ahead = (target - eye) / np.linalg.norm(target - eye)
    x, y, _ = in_picture(dashboard, drawn_places(dashboard))
    assert (np.maximum(np.abs(x) / canvas(dashboard).aspect, np.abs(y)) < 1).all()
    assert (ahead[2] > 0.9 and up[1] == -1) == (name == "office1.pcd")
