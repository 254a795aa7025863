"""`show`: each kind of thing as a layer, and the layers together."""

import html
import threading

import ipywidgets
import numpy as np
import pytest

import scenes
import voxlens as vx
from voxlens.widgets import _layers, _stage, _things
from widget_user import (
    canvas,
    control,
    drawn,
    drawn_colors,
    drawn_places,
    drawn_rows,
    in_picture,
    words,
)

FOOT = 0.3048


def faces_of(view, name=None):
    return drawn_places(view, name)[
        np.frombuffer(drawn(view, name).faces, np.uint32).reshape(-1, 3)
    ]


def path_of(count):
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3], poses[:, 0, 3] = [[0, -1, 0], [1, 0, 0], [0, 0, 1]], np.arange(count)
    return poses


def test_layers_are_named_in_order_of_first_addition(rng):
    points = rng.random((10, 3))
    view = vx.show(points, points, z=points, a=points)
    view.update(self=points, z=points[:4], **{"layer 1": points[:2]})
    assert view.layers == ["layer 1", "layer 2", "z", "a", "self"]
    assert [len(drawn_rows(view, name)) for name in view.layers] == [2, 10, 4, 10, 10]
    assert repr(view) == "View(layer 1, layer 2, z, a, self)"
    with pytest.raises(ValueError, match="two layers are named 'layer 1'"):
        vx.show(points, **{"layer 1": points})


def test_clouds_get_distinct_colours_and_keep_them_unless_they_have_their_own(cloud):
    view = vx.show(cloud, *[cloud.points] * 40)
    colors = [drawn(view, name).color for name in view.layers[1:]]
    view.update(**{"layer 3": cloud.points[:9]})
    assert [drawn(view, name).color for name in view.layers[1:]] == colors
    assert len(set(colors)) == 40
    assert not len(drawn_colors(view, "layer 2"))
    np.testing.assert_array_equal(drawn_colors(view), cloud["colors"][drawn_rows(view)])


def test_values_colour_their_points_and_get_a_legend(cloud):
    heights, labels = cloud["z"], (cloud["x"] > 500_005).astype(int) - (cloud["y"] > 4_900_009)
    view = vx.show((cloud.points, heights), (cloud, "Classification"), (cloud.points, labels))
    order = np.argsort(heights[drawn_rows(view)])
    assert (np.diff(drawn_colors(view)[order, 1].astype(int)) >= 0).all()  # viridis gains green
    assert "vx-ramp" in drawn(view).legend
    assert "2 ground 6 building" in words(view, "legend")
    assert len(np.unique(drawn_colors(view, "layer 3"), axis=0)) == 3
    assert "vx-ramp" not in drawn(view, "layer 3").legend
    layer = drawn(view, "layer 3")
    layer.set_state({"choice": layer.choices.index("numbers")})
    assert "vx-ramp" in layer.legend


def test_three_values_for_each_point_are_colours_normals_or_a_length(rng):
    points = rng.random((500, 3))
    steps = points - 0.5
    normals = steps / np.linalg.norm(steps, axis=1, keepdims=True)
    view = vx.show(*((points, values) for values in (points, 255 * points, normals, steps)))
    for name in view.layers[:2]:
        np.testing.assert_array_equal(drawn_colors(view, name), np.round(255 * points))
    np.testing.assert_array_equal(drawn_colors(view, "layer 3"), np.round(255 * abs(normals)))
    assert "length" in drawn(view, "layer 4").legend


def test_two_epochs_take_colours_by_name_or_share_one_scale(cloud):
    later = cloud.transformed([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 2], [0, 0, 0, 1]])
    view = vx.show(old=(cloud, "red"), new=(later, "#00f"))
    assert [drawn(view, name).color for name in view.layers] == ["#ff0000", "#0000ff"]
    assert not len(drawn_colors(view))
    view.update(old=(cloud, "z"), new=(later, "z"))
    heights, greens = (
        np.concatenate([of(view, name)[:, column] for name in view.layers])
        for of, column in ((drawn_places, 2), (drawn_colors, 1))
    )
    assert (np.diff(greens[np.argsort(heights)].astype(int)) >= 0).all()
    view.remove("new")
    assert (view.layers, words(view, "legend")) == (["old"], words(vx.show((cloud, "z")), "legend"))
    with pytest.raises(ValueError, match="name is 'new'"):
        view.remove("new")


def test_show_all_takes_in_the_strays_the_second_time(scan_path):
    points = vx.read(scan_path("room_scan1.pcd")).points
    view = vx.show(points)

    def outside():
        x, y, _ = in_picture(view, points)
        return ((abs(x) > 1.4) | (abs(y) > 1)).sum()

    assert 0 < outside() < 0.02 * len(points)
    control(view, "Show all").click()
    assert outside() == 0


def test_the_colouring_that_was_chosen_in_the_legend_outlasts_an_update(cloud):
    view = vx.show(scan=cloud)
    drawn(view).set_state({"choice": drawn(view).choices.index("note")})
    view.update(scan=cloud[:500])
    assert words(view, "legend") == "east west"
    view.update(scan=(cloud, "classification"))
    assert "building" in words(view, "legend")


def test_each_layer_keeps_its_detail_however_far_apart_they_are(cloud):
    view = vx.show(origin=np.eye(4), scan=cloud, moved=cloud.points + 0.001)
    for name, shift in (("scan", 0), ("moved", 0.001)):
        expected = cloud.points[drawn_rows(view, name)] + shift
        np.testing.assert_allclose(drawn_places(view, name), expected, rtol=0, atol=1e-6)
    for name in view.layers:
        assert np.abs(in_picture(view, drawn_places(view, name))[:2]).max() < 1.4


def test_a_path_has_each_poses_place_and_axes():
    poses = path_of(9000)
    poses[5] = np.nan
    view = vx.show(one=poses[3], some=list(poses[:7]), long=poses)
    assert np.frombuffer(drawn(view).poses).tolist() == [0, 1, 0, -1, 0, 0, 0, 0, 1, 3, 0, 0]
    assert drawn_places(view, "some")[:, 0] == pytest.approx([0, 1, 2, 3, 4, 6])
    assert drawn_rows(view, "long")[[0, -1]].tolist() == [0, 8999]
    assert view.selected == {}


def test_a_raster_is_a_surface_through_its_cells_and_loses_no_lone_cell():
    values = np.array([[1, 2, -9, 7], [3, 4, -9, -9], [5, -9, -9, 8]])
    raster = vx.Raster(values, (100, 200, 108, 206), 2, no_data=-9, z_scale=FOOT)
    view = vx.show(raster)
    places = drawn_places(view)
    np.testing.assert_allclose(places[:, 2], FOOT * raster.at(places), atol=1e-6)
    assert (len(places), drawn(view).dots, len(faces_of(view))) == (7, 2, 3)
    other = vx.Raster(-values.astype(float), raster.bounds, 2)
    draped = vx.show((raster, other))
    assert drawn_colors(draped).tolist() != drawn_colors(view).tolist()
    assert words(draped, "legend") == "-8-1"


def test_a_large_surface_is_exact_where_the_camera_comes_close(monkeypatch):
    monkeypatch.setattr(_things, "MOST_FACES", 2000)
    view = vx.show(hill=vx.Raster(np.sin(np.indices((150, 150)).sum(0) / 20), (0, 0, 150, 150), 1))
    assert "The faces of hill are merged" in words(view, "note")
    canvas(view).set_state({"camera": [75, 70, 20, 75, 75, 0, 0, 0, 1]})
    faces = faces_of(view)
    in_view = np.abs(in_picture(view, faces.mean(axis=1))[:2]).max(axis=0) < 1
    assert np.ptp(faces[in_view, :, :2], axis=1) == pytest.approx(1, abs=1e-4)
    assert in_view.sum() > 200
    assert not words(view, "note")


def test_a_grid_and_a_map_show_their_voxels_and_points_in_the_true_shape(cloud):
    cloud.crs = "EPSG:32612+8228"  # z in feet
    grid, world = vx.voxelize(cloud, 1), vx.VoxelMap(1)
    world.add(cloud)
    view = vx.show(grid=grid, map=world, bare=cloud.points[:5])
    for name, stored in (("grid", grid.centers), ("map", world.points), ("bare", cloud.points[:5])):
        np.testing.assert_allclose(drawn_places(view, name), stored * (1, 1, FOOT), 0, 1e-5)
        assert view.selected[name].shape == (len(stored),)


def fused_wall(pose, **options):
    volume = vx.TSDFVolume(0.1)
    volume.add_depth(np.full(scenes.SHAPE, 2.0), scenes.INTRINSICS, pose, **options)
    return volume


def test_a_volume_and_its_mesh_are_the_same_faces_in_their_own_colours():
    orange = np.full((*scenes.SHAPE, 3), (200, 100, 0), np.uint8)
    volume = fused_wall(scenes.looking((0, 0, 0), (1, 0, 0)), color=orange)
    mesh = volume.mesh()
    view = vx.show(mesh=mesh, volume=volume)
    for name in view.layers:
        np.testing.assert_allclose(faces_of(view, name), mesh.vertices[mesh.faces], atol=1e-6)
        assert np.unique(drawn_colors(view, name), axis=0).tolist() == [[200, 100, 0]]
        assert "normals" in drawn(view, name).choices
    assert (view.up, view.selected) == ("z", {})


def test_a_volume_in_a_cameras_own_frame_opens_upright_and_in_one_colour():
    volume = fused_wall(np.eye(4))
    for view in vx.show(volume), vx.show(volume.mesh()):
        assert (view.up, drawn(view).colors) == ("-y", b"")


def test_a_volume_keeps_its_crs(cloud):
    cloud.crs = "EPSG:32612+8228"  # z in feet
    volume = vx.TSDFVolume(0.5)
    volume.add_points(cloud, np.nanmax(cloud.points, axis=0) + 30)
    mesh = volume.mesh()
    for thing in volume, mesh:
        expected = mesh.vertices[mesh.faces] * (1, 1, FOOT)
        np.testing.assert_allclose(faces_of(vx.show(thing)), expected, 0, 1e-5)
        with pytest.raises(ValueError, match="to_crs"):
            vx.show(thing, vx.PointCloud(cloud.points, crs="EPSG:2154"))


def test_values_colour_a_meshs_vertices():
    colors = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255]], np.uint8)
    mesh = vx.Mesh(np.eye(3), np.array([[0, 1, 2]]), colors=colors[::-1])
    view = vx.show(painted=(mesh, colors), scaled=(mesh, [0.5, 1.5, 2.5]))
    np.testing.assert_array_equal(drawn_colors(view, "painted"), colors)
    assert "2.5" in drawn(view, "scaled").legend
    assert len(faces_of(view, "scaled")) == 1


def test_later_changes_to_a_volume_or_a_mesh_show_only_after_an_update():
    volume = fused_wall(np.eye(4))
    mesh = volume.mesh()
    view, before = vx.show(volume=volume, mesh=mesh), mesh.vertices[mesh.faces]
    volume.add_depth(np.full(scenes.SHAPE, 4.0), scenes.INTRINSICS, np.eye(4))
    mesh.vertices[:], mesh.faces[:] = 0, 0
    view._stage.draw()
    for name in view.layers:
        np.testing.assert_allclose(faces_of(view, name), before, atol=1e-6)
    view.update(volume=volume)
    assert len(faces_of(view, "volume")) == len(volume.mesh().faces) > len(before)


@pytest.mark.parametrize("tensor", [False, True])
def test_open3ds_clouds_and_meshes(tensor):
    geometry = pytest.importorskip("open3d").geometry
    box = geometry.TriangleMesh.create_box(1, 2, 3).paint_uniform_color([1, 0, 0])
    corners = geometry.PointCloud(box.vertices)
    expected = np.asarray(box.vertices)[np.asarray(box.triangles)]
    if tensor:
        geometry = pytest.importorskip("open3d").t.geometry
        box, corners = (
            geometry.TriangleMesh.from_legacy(box),
            geometry.PointCloud.from_legacy(corners),
        )
    view = vx.show(box=box, corners=corners)
    np.testing.assert_allclose(faces_of(view), expected, atol=1e-6)
    assert np.unique(drawn_colors(view), axis=0).tolist() == [[255, 0, 0]]
    assert (drawn(view).dots, drawn(view, "corners").dots) == (0, 8)
    assert list(view.selected) == ["corners"]


def test_a_tensor_that_needs_gradients_is_points_or_values():
    points = pytest.importorskip("torch").rand(50, 3, requires_grad=True)
    view = vx.show((points, points[:, 0]))
    np.testing.assert_allclose(drawn_places(view), points.detach(), atol=1e-6)


@pytest.mark.parametrize(
    "thing",
    [
        *([], [1, 2, 3], ((0, 0, 0), (1, 1, 1)), np.ones((5, 2), "i2"), np.full((3, 3), np.nan)),
        *(np.empty((0, 4, 4)), (np.eye(4), np.eye(4)), (np.empty((0, 3)), []), vx.VoxelMap(1)),
        *([[0, 0, 0], [1e-30, 0, 0]], [[0, 0, 0], [3e38, 0, 0]], [[1e15, 0, 0]] * 2),
        vx.Raster(np.full((2, 2), np.nan), (0, 0, 2, 2), 1),
        vx.Raster(np.ones((1, 3)), (0, 0, 3, 1), 1),
        *(vx.TSDFVolume(1), (vx.TSDFVolume(1), []), vx.Mesh(np.eye(3), np.empty((0, 3), int))),
    ],
)
def test_empty_and_degenerate_things_get_a_camera(thing):
    view = vx.show(thing)
    for label in ("Top", "Side", "Show all"):
        control(view, label).click()
        x, y, depth = in_picture(view, drawn_places(view))
        assert np.isfinite(canvas(view).camera).all()
        assert ((np.abs(x) < 1.4) & (np.abs(y) < 1) & (depth > 0)).all()
    assert ("nothing to draw" in words(view, "legend")) == (not len(drawn_rows(view)))


@pytest.mark.parametrize(
    ("thing", "error", "said"),
    [
        (None, TypeError, "'thing' is a NoneType; expected a PointCloud, .* a Raster"),
        (3, TypeError, "expected a PointCloud"),
        ("scan.laz", TypeError, r"vx\.read"),
        ({"a": 1}, TypeError, r"show\(\*\*things\)"),
        ([np.ones((4, 3)), np.ones((5, 3))], TypeError, r"show\(\*things\)"),
        ((vx.PointCloud([[1, 2, 3]]),) * 2, TypeError, r"show\(first, second\)"),
        ([[1, 2, 3], [1, 2]], ValueError, "expected a PointCloud"),
        (np.ones((9, 4)), ValueError, r"shape \(9, 4\); .*array\[:, :3\]"),
        (np.ones((2, 9, 3)), ValueError, r"show\(\*batch\)"),
        (np.ones(9), ValueError, r"show\(\(points, values\)\)"),
        (np.ones((4, 4)), ValueError, r"last row is \[1.0, 1.0, 1.0, 1.0\]"),
        ((np.ones((9, 3)), np.ones(8)), ValueError, "each of its 9 points"),
        (
            (np.ones((9, 3)), "height"),
            ValueError,
            r"no 'height' to colour by; expected one of \['z'",
        ),
        ((np.ones((9, 3)), np.ones((9, 13))), ValueError, r"shape \(9, 13\).*argmax"),
        ((np.ones((9, 3)), (np.ones((1, 4)), np.ones(9))), ValueError, "Pass one of them"),
        (np.ones((3, 100)), ValueError, r"array\.T"),
        (np.ones((7, 3, 4)), ValueError, "give each a last row"),
        (
            vx.Mesh(np.eye(3), [[0, 1, 3]]),
            ValueError,
            "'thing' cannot be .* not among its vertices",
        ),
        ((vx.Mesh(np.eye(3), [[0, 1, 2]]), [1]), ValueError, "each of its 3 points"),
        (vx.Odometry(), TypeError, "odometry.poses"),
        (vx.Raster(np.ones((2, 2)), (0, 0, 9, 9), 1), ValueError, "as bounds and resolution give"),
    ],
)
def test_what_cannot_be_shown_gets_an_error_and_changes_nothing(thing, error, said):
    view = vx.show(scan=np.eye(3))
    with pytest.raises(error, match=said):
        view.update(scan=np.ones((7, 3)), thing=thing)
    assert (view.layers, len(drawn_rows(view))) == (["scan"], 3)


def test_several_clouds_are_sent_from_the_dashboard_to_show(cloud):
    for several in ([cloud, cloud[:9]], (cloud.points, cloud.points)):
        with pytest.raises(TypeError, match=r"one cloud.*vx\.show\(\*clouds\)"):
            vx.explore(several)


def test_what_is_no_cloud_is_sent_from_the_dashboard_to_show_or_to_its_points(cloud):
    volume, world = fused_wall(np.eye(4)), vx.VoxelMap(1)
    for thing, points in (
        (volume, r"mesh\(\)\.vertices"),
        (volume.mesh(), "vertices"),
        (world, "points"),
        (vx.voxelize(cloud, 1), "centroids"),
    ):
        with pytest.raises(TypeError, match=rf"a {type(thing).__name__}.*vx\.show.* \.{points}$"):
            vx.explore(thing)


def test_too_many_layers_and_two_systems_are_refused_and_leave_no_widget(cloud):
    before = len(ipywidgets.widgets.widget._instances)
    with pytest.raises(ValueError, match=r"at most 256.*\(points, labels\)"):
        vx.show(*np.ones((257, 1, 3)))
    here, there = (vx.PointCloud(cloud.points, crs=f"EPSG:{code}") for code in (32612, 2154))
    with pytest.raises(ValueError, match=r"'here' is .*32612.* 'there' is .*2154.*to_crs"):
        vx.show(here=here, there=there)
    vx.show(here, path_of(3)).close()
    assert len(ipywidgets.widgets.widget._instances) == before


def test_withheld_points_are_not_drawn_and_later_changes_do_not_show(cloud):
    cloud["withheld"] = np.arange(len(cloud)) < 100
    view, expected = vx.show(cloud), cloud.points[100:].copy()
    cloud.points[:] = 0
    view._stage.draw()
    np.testing.assert_allclose(drawn_places(view), expected, 0, 1e-6)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_stray_as_far_as_floats_go_spoils_neither_the_camera_nor_the_detail(rng):
    points = np.vstack([rng.random((1000, 3)), [1.7e308, -1.7e308, 0]])
    view = vx.show(points)
    np.testing.assert_allclose(drawn_places(view)[:-1], points[:-1], atol=1e-6)
    assert 0.8 < np.abs(in_picture(view, points[:-1])[:2]).max() < 1.4


def test_names_stay_text(cloud):
    name = "<img src=x onerror=alert(1)>\udcff"
    cloud[name] = np.where(cloud["x"] > 500_005, name[:-1], "b")
    view = vx.show(**{name: (cloud, name)})
    assert drawn(view).name == name[:-1] + "?"
    assert html.escape(name[:-1]) in drawn(view).legend
    assert "<img" not in drawn(view).legend


def test_a_depth_cameras_cloud_opens_upright(scan_path):
    scan = vx.read(scan_path("office1.pcd"))
    assert vx.show(np.eye(4), scan).up == vx.show(vx.voxelize(scan, 0.1)).up == "-y"


class TestBudget:
    @pytest.fixture
    def view(self, rng, monkeypatch):
        monkeypatch.setattr(_stage, "MOST_DRAWN", 2000)
        self.clouds = {name: rng.random((n, 3)) * (50, 50, 1) for name, n in self.COUNTS.items()}
        return vx.show(**self.clouds)

    COUNTS = {"before": 30_000, "after": 60_000, "keypoints": 40}  # noqa: RUF012

    def test_layers_share_it_and_a_small_one_is_whole(self, view):
        assert [len(drawn_rows(view, name)) for name in view.layers] == [980, 980, 40]
        assert "2,000 of the 90,040 points in view are drawn" in words(view, "note")

    def test_a_layer_that_is_switched_off_leaves_its_share_to_the_others(self, view):
        drawn(view, "after").set_state({"visible": False})
        assert len(drawn_rows(view, "before")) == 1960
        view.update(after=self.clouds["after"][:100])
        assert (drawn(view, "after").visible, len(drawn_rows(view, "before"))) == (False, 1960)
        drawn(view, "after").set_state({"visible": True})
        assert len(drawn_rows(view, "after")) == 100

    def test_zooming_in_brings_every_point_of_every_layer(self, view):
        canvas(view).set_state({"camera": [25, 24, 8, 25, 25, 0, 0, 0, 1], "aspect": 1})
        for name, points in self.clouds.items():
            seen = np.flatnonzero(np.abs(in_picture(view, points)[:2]).max(axis=0) < 0.999)
            assert np.isin(seen, drawn_rows(view, name)).all()
        assert 300 < int(words(view, "note").split()[1]) < 2000

    def test_a_moving_section_gets_a_draft_and_then_the_whole_budget(self, view):
        with view._stage.lock:  # so that the timer waits
            view.section = (20, 0, 0), (1, 0, 0), 10
            draft = len(view._stage.layers["after"].rows)
        assert (draft < 150, 980 < len(drawn_rows(view, "after")) < 1110) == (True, True)

    def test_a_section_brings_every_point_in_it(self, view):
        view.section = (20, 0, 0), (1, 0, 0), 0.5
        for name, points in self.clouds.items():
            inside = np.flatnonzero(np.abs(points[:, 0] - 20) < 0.2499)
            assert np.isin(inside, drawn_rows(view, name)).all()
        assert "All " in words(view, "note")


class TestUpdates:
    def test_the_camera_stays_once_there_has_been_something_to_look_at(self, rng):
        view, points = vx.show(), rng.random((100, 3)) * 50
        view.update(map=points[:0], path=np.eye(4))
        view.update(map=points)
        camera = canvas(view).camera
        assert np.abs(in_picture(view, points)[:2]).max() < 1.4
        view.update(map=3 * points, other=-points)
        assert canvas(view).camera == camera

    def test_only_what_has_changed_is_sent(self, cloud):
        view, sent = vx.show(scan=cloud, path=np.eye(4)), []
        drawn(view, "scan").observe(sent.append)
        view.update(path=path_of(2))
        assert (len(drawn_rows(view, "path")), sent) == (2, [])

    def test_a_loop_sends_few_states_and_the_last_one_comes_by_itself(self, rng, monkeypatch):

        monkeypatch.setattr(_stage, "time", type("Clock", (), {"monotonic": lambda: 0.0}))
        view, points, arrived = vx.show(), rng.random((200, 3)), threading.Event()
        with view._stage.lock:  # so that the timer waits
            for count in range(1, 201):
                view.update(map=points[:count])
            layer = view._stage.layers["map"].drawn
            assert not layer.rows
            canvas(view).observe(lambda _: arrived.set(), "answer")
        assert arrived.wait(30)
        assert len(layer.rows) == 4 * 200

    def test_an_interrupt_leaves_the_layers_as_they_were(self, cloud, monkeypatch):
        view = vx.show(a=cloud)

        def interrupt(*_, **__):
            raise KeyboardInterrupt

        monkeypatch.setattr(_layers, "color_points", interrupt)
        with pytest.raises(KeyboardInterrupt):
            view.update(a=cloud.points[:5], b=cloud)
        assert (view.layers, len(drawn_rows(view))) == (["a"], 2999)
