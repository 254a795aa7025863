import gc

import ipywidgets
import numpy as np
import pytest
from matplotlib.figure import Figure

import voxlens as vx
from voxlens.widgets import _scene
from widget_user import click_point, control, enter, markup, parts, words

HOSTILE = "<img src=x onerror=alert(1)>"


def part_of(dashboard, kind):
    return next(part for part in parts(dashboard) if type(part).__name__ == kind)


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
        seen.add(dashboard._scene._cloud.colors.tobytes())
        assert name.removeprefix("interpolation ") in words(dashboard, "legend")
    assert len(seen) == len(names)


def test_map_coordinates_keep_their_detail_and_thinning_is_only_for_display(cloud, monkeypatch):
    monkeypatch.setattr(_scene, "MOST_DRAWN", 500)
    dashboard = vx.explore(cloud, 0.5)
    assert "500 of 2,999 points are drawn" in words(dashboard, "note")
    assert dashboard.grid.counts.sum() == 2999
    drawn, real = dashboard._scene._cloud.positions, cloud.points[dashboard._scene.rows]
    scale = np.ptp(real[:, 1]) / np.ptp(drawn[:, 1])
    np.testing.assert_allclose((drawn - drawn[0]) * scale, real - real[0], atol=1e-4)


@pytest.mark.parametrize("size", [0, -1, 1e-300])
def test_a_bad_voxel_size_keeps_the_last_good_state(cloud, size):
    dashboard = vx.explore(cloud, 0.5)
    grid = dashboard.grid
    enter(dashboard, "Voxel size", size)
    assert "voxel_size" in words(dashboard, "message")
    with pytest.raises(ValueError, match="voxel_size"):
        dashboard.voxel_size = size
    assert dashboard.grid is grid
    assert dashboard.voxel_size == control(dashboard, "Voxel size").value == 0.5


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
        kinds = [type(thing).__mro__ for thing in gc.get_objects()]
        return [sum(kind in mro for mro in kinds) for kind in (Figure, vx.VoxelGrid)]

    registry = ipywidgets.widgets.widget._instances
    at_first = len(registry)
    dashboard = vx.explore(cloud, 0.5)
    dashboard._tabs.selected_index = 2
    before = census(), len(registry)
    for step in range(1, 4):
        dashboard.load.load_factor = dashboard.voxel_size = step / 5
    assert (census(), len(registry)) == before
    dashboard.close()
    assert len(registry) == at_first


def test_a_fault_in_a_callback_is_not_passed_off_as_a_message(cloud, callback_errors, monkeypatch):
    dashboard = vx.explore(cloud, 0.5)
    monkeypatch.setattr(dashboard, "_scale", lambda factor: 1 / 0)
    control(dashboard, "Finer").click()
    assert isinstance(callback_errors.pop(), ZeroDivisionError)
