"""What `annotate` and `raster` take for noise and for ground, and which classes they change."""

import numpy as np
import pytest

import voxlens as vx
from landscapes import in_order, village, with_birds_and_echoes, wkt, write_tiles
from survey_cases import tiles_in

pytest.importorskip("rasterio")

HEIGHT = "HeightAboveGround"


def lattice(x, y, spacing=1.0):
    """The centres of squares that cover the two ranges."""
    places = np.mgrid[x[0] : x[1] : spacing, y[0] : y[1] : spacing].reshape(2, -1).T + spacing / 2
    return np.column_stack([places, np.zeros(len(places))])


def classed(points, classes=1, crs=None):
    cloud = vx.PointCloud(np.array(points, float), crs=crs and wkt(crs))
    cloud["classification"] = np.full(len(cloud), classes, np.uint8)
    cloud["withheld"] = np.zeros(len(cloud), np.uint8)
    return cloud


@pytest.fixture
def cut(tmp_path):
    """Writes a cloud as tiles, and returns it as they hold it."""

    def write(cloud, across=2, suffix=".laz"):
        cloud["serial"] = np.arange(len(cloud), dtype=np.int32)
        return in_order(write_tiles(cloud, tmp_path / "in", across, suffix))

    return write


@pytest.fixture
def annotated(voxlens, tmp_path):
    """Returns the result, with what the command said in `metadata["outcome"]`."""

    def run(steps, *options, source="in", out="out"):
        replace = [] if "--resume" in options else ["--overwrite"]
        command = "annotate", tmp_path / source / "*", "-o", tmp_path / out, "--with", steps
        outcome = voxlens(*command, *options, *replace)
        assert outcome.status == 0, outcome.err
        result = in_order(tiles_in(tmp_path / out))
        result.metadata["outcome"] = outcome
        return result

    return run


@pytest.fixture
def raster(voxlens, tmp_path):
    def run(of, resolution, *options):
        path, what = tmp_path / "map.tif", ("--of", of, "--resolution", resolution)
        outcome = voxlens("raster", tmp_path / "in/*", "-o", path, "--overwrite", *what, *options)
        assert (outcome.status, outcome.err) == (0, "")
        return vx.read_raster(path)

    return run


def is_noise(cloud):
    return np.isin(cloud["classification"], (7, 18))


def assert_heights_are_its_own(result):
    expected = vx.height_above_ground(result).astype(np.float32)
    np.testing.assert_array_equal(result[HEIGHT], expected, strict=True)


@pytest.mark.parametrize("name", ["topography.laz", "nebraska_1_4.las", "chablais.laz"])
def test_the_recipe_keeps_classes_and_trees_and_settles(cut, annotated, scan_path, name):
    cloud = cut(vx.read(scan_path(name)))
    result, old = annotated("outliers,ground,height"), cloud["classification"]
    new = result["classification"]
    np.testing.assert_array_equal(new[old > 2], old[old > 2])
    assert (is_noise(result) & ~is_noise(cloud)).mean() < 0.0005
    assert_heights_are_its_own(result)
    changes, counts = np.unique(np.column_stack([old, new])[old != new], axis=0, return_counts=True)
    lines = [f"  class {a} to {b}: {n:,}" for (a, b), n in zip(changes, counts, strict=True)]
    assert result.metadata["outcome"].out.splitlines()[1:] == lines

    again = annotated("outliers,ground,height", source="out", out="again")
    np.testing.assert_array_equal(again["classification"], new)
    np.testing.assert_array_equal(again[HEIGHT], result[HEIGHT])


@pytest.mark.parametrize(("point_format", "high"), [(1, 7), (6, 18)])
def test_birds_and_echoes_get_their_classes(cut, annotated, rng, point_format, high):
    land = classed(village(rng, 60).points)
    cloud, birds = with_birds_and_echoes(land, rng, 8)
    cloud.metadata["point_format"] = point_format
    cut(cloud)
    classes = annotated("outliers")["classification"]
    assert (classes[: len(land)] == 1).all()
    np.testing.assert_array_equal(classes[len(land) :], np.where(birds, high, 7))


def test_a_sparse_tile_and_a_wire_are_no_noise(cut, annotated):
    wire = np.linspace((0, 10, 25), (40, 10, 25), 41)
    cut(classed(np.vstack([lattice((0, 20), (0, 20), 0.25), lattice((20, 40), (0, 20)), wire])))
    assert not is_noise(annotated("outliers")).any()


@pytest.mark.parametrize("buffer", [[], ["--buffer", 0], ["--buffer", 30]])
def test_isolated_points_whose_neighbours_lie_beyond_the_buffer(
    annotated, rng, tmp_path, monkeypatch, buffer
):
    monkeypatch.setattr("voxlens.tiles._reading.CHUNK_SIZE", 40)
    sparse = np.column_stack([rng.random((900, 2)) ** 2 * 900, rng.standard_cauchy(900) * 2])
    cloud = classed([*sparse, [-3000, 5, -400], [-3001, 5, 400], [5, -2000, 300]])
    cloud["withheld"][:100], cloud["serial"] = 1, np.arange(len(cloud), dtype=np.int32)
    paths = write_tiles(cloud[:900], tmp_path / "in", across=4)
    for number, rows in enumerate([[900, 901], [902]]):
        vx.write(path := tmp_path / "in" / f"stray {number}.laz", cloud[rows])
        paths.append(path)
    expected = vx.isolated(in_order(paths)) & (cloud["withheld"] == 0)
    result = annotated("outliers", *buffer)
    assert 20 < expected.sum() < 200
    np.testing.assert_array_equal(is_noise(result), expected)
    assert result["classification"][900:].tolist() == [7, 18, 18]
    with_all = annotated("outliers", "--buffer", 5000)
    np.testing.assert_array_equal(result["classification"], with_all["classification"])


@pytest.mark.parametrize("options", [[], ["--sigmas", 2]])
def test_withheld_points_and_noise_change_nothing(cut, annotated, rng, tmp_path, options):
    cloud = classed(village(rng, 40).points)
    cloud.points[:10, 2] += 30
    cloud = cut(cloud)
    alone = annotated("outliers,ground", *options)["classification"]
    # In a tile of their own: company for the strays, copies of real points, and one far up.
    others = cloud[[*range(10)] * 6 + [*range(10, 900)]]
    others.points[-1, 2] += 900
    others["serial"][:] = len(cloud) + np.arange(len(others))
    others["classification"][:30], others["classification"][30:60] = 7, 18
    others["withheld"][60:], others["classification"][60:99] = 1, 2
    vx.write(tmp_path / "in" / "others.laz", others)
    among_others = annotated("outliers,ground", *options)["classification"]
    assert (alone[:10] == 18).all()
    np.testing.assert_array_equal(among_others, [*alone, *others["classification"]])


def test_classes_above_2_change_only_when_asked_and_name_the_ground(cut, annotated):
    cloud = classed([*lattice((0, 40), (0, 40)), [20, 20, 60]], 0)
    x, classes = cloud["x"], cloud["classification"]
    slab, water, keys = (abs(x - 10) < 2), x > 36, (abs(x - 25) < 1)
    classes[slab], classes[water], classes[keys], classes[-1] = 6, 9, 8, 5
    cloud.points[slab, 2], cloud.points[keys, 2] = 0.1, 3  # one passes for ground, and one does not
    cloud = cut(cloud)
    result = annotated("outliers,ground,height")
    np.testing.assert_array_equal(result["classification"], np.where(classes, classes, 2))
    np.testing.assert_allclose(result[HEIGHT], np.where(water | keys, 0, cloud["z"]), atol=1e-6)
    assert "without --reclassify: 1" in result.metadata["outcome"].out

    result = annotated("outliers,ground,height", "--reclassify")
    np.testing.assert_array_equal(result["classification"][:-1], np.where(keys, 8, 2)[:-1])
    assert (
        "  class 5 to 18: 1\n  class 6 to 2: 160\n  class 9 to 2: 160\n"
        in result.metadata["outcome"].out
    )
    assert_heights_are_its_own(result)


def test_a_survey_with_no_class_that_may_change_still_gets_heights(cut, annotated, rng):
    cut(classed(village(rng, 60).points, 11))
    result = annotated("ground,height")
    assert (result["classification"] == 11).all()
    assert_heights_are_its_own(result)


def test_a_tile_without_classes_has_its_ground_found_and_lends_it(cut, annotated, raster):
    cloud = classed(lattice((0, 80), (0, 80)))
    x = cloud["x"]
    cloud.points[:, 2] = 0.2 * x
    # At the edge of the classified tiles, the ground beyond these plants is their neighbours'.
    plants = (x > 30) & (x < 40)
    cloud["classification"][x < 30], cloud["classification"][plants] = 2, 3
    cloud.points[plants, 2] += 1
    cloud = cut(cloud)
    result = annotated("height")
    np.testing.assert_allclose(result[HEIGHT], plants, atol=1e-3)
    np.testing.assert_array_equal(result["classification"], cloud["classification"])
    assert np.abs(raster("canopy", 1).values[:, 40:]).max() < 1e-3
    np.testing.assert_allclose(raster("terrain", 1).values[40], 0.2 * np.arange(0.5, 80), atol=1e-3)


def test_water_and_key_points_are_ground_unless_others_are_named(cut, annotated, raster):
    cloud = classed(lattice((0, 60), (0, 20)), 2)
    x = cloud["x"]
    lake, mound = abs(x - 15) < 8, abs(x - 45) < 3
    cloud.points[:, 2] = 3 - 3 * lake + 3 * mound
    cloud["classification"][lake], cloud["classification"][mound] = 9, 8
    cut(cloud)
    assert not annotated("height")[HEIGHT].any()
    assert not raster("canopy", 1).values.any()
    heights = annotated("height", "--ground-classes", "2,8")[HEIGHT]
    np.testing.assert_allclose(heights, -3 * lake, atol=1e-6)
    assert raster("canopy", 1, "--ground-classes", "2,9").values.max() == pytest.approx(3)
    assert raster("terrain", 1, "--ground-classes", "2").values == pytest.approx(3)
    assert (
        "no point has class 11"
        in annotated("height", "--ground-classes=11").metadata["outcome"].err
    )
    assert "--width has no effect" in annotated("height", "--width=9").metadata["outcome"].err
    assert "--cell has no effect" in annotated("normals", "--cell=9").metadata["outcome"].err


@pytest.mark.parametrize(
    "option", [("cell", 20), ("width", 4), ("slope", 3), ("tolerance", 9)], ids=lambda o: o[0]
)
def test_the_ground_options_are_the_functions(cut, annotated, raster, rng, option):
    cloud, given = cut(classed(village(rng, 110, 1).points)), (f"--{option[0]}", option[1])
    expected = vx.ground(cloud, **dict([option]))
    assert (expected != vx.ground(cloud)).any()
    annotated("ground")
    np.testing.assert_array_equal(
        annotated("ground", *given, "--resume")["classification"] == 2, expected
    )
    terrain = vx.terrain(cloud, 2, expected)
    np.testing.assert_array_equal(raster("terrain", 2, *given).values, terrain.values)


@pytest.mark.parametrize(
    ("across", "spacing", "options"), [(30, 2, []), (400, 8, ["--width", 440, "--cell", 8])]
)
def test_a_hall_that_spans_tiles_is_no_ground(cut, annotated, across, spacing, options):
    side = 2 * across + 40
    cloud = classed(lattice((0, side), (0, side), spacing))
    roof = (abs(cloud.points[:, :2] - side / 2) < across / 2).all(axis=1)
    cloud.points[roof, 2] = across / 10
    cut(cloud, across=5)
    np.testing.assert_array_equal(annotated("ground", *options)["classification"] == 2, ~roof)


def test_options_that_do_not_fit_are_refused_before_the_work(voxlens, cut, tmp_path):
    cut(classed(lattice((0, 9), (0, 9))))
    command = "annotate", tmp_path / "in/*", "-o", tmp_path / "out", "--with", "ground"
    assert voxlens(*command, "--width", 5000).failed_with("width is 5000", "1000 cells")
    for option in ("--cell=0", "--slope=x", "--ground-classes=", "--ground-classes=2,7"):
        assert voxlens(*command, option).status == 2
    assert not (tmp_path / "out").exists()


def test_withheld_points_are_no_canopy(cut, raster):
    cloud = classed([*lattice((0, 30), (0, 30)), [9.5, 9.5, 21], [20.5, 20.5, 312]], 2)
    cloud["classification"][-2:], cloud["withheld"][-1] = 1, 1
    cut(cloud)
    for options in ([], ["--raw"]):
        assert raster("canopy", 1, *options).values.max() == 21
        assert raster("surface", 1, *options).values.max() == 21


def test_the_terrain_of_a_diagonal_strip_ends_with_it(cut, raster):
    points = lattice((0, 120), (0, 120))
    cloud = cut(classed(points[abs(points[:, 0] - points[:, 1]) < 10], 2), across=3)
    values = raster("terrain", 1).values
    np.testing.assert_array_equal(np.isnan(values), np.isnan(vx.rasterize(cloud, 1).values))


def test_depths(cut, annotated, raster):
    cloud = classed([*lattice((0, 40), (0, 40)), [9.5, 9.5, -3], [20, 20, -30], [30, 30, 30]])
    cloud.points[:, 2] += 100
    cloud.crs = wkt("EPSG:25832+5715")
    cloud["classification"][-1] = 7
    cloud = cut(cloud)
    result = annotated("outliers,ground,height")
    assert result["classification"].tolist() == [2] * 1600 + [1, 18, 7]
    assert result[HEIGHT][-3:].tolist() == [3, 30, -30]
    np.testing.assert_array_equal(raster("surface", 1).values, vx.surface(cloud, 1).values)
    assert raster("surface", 1, "--raw").values[30, 9] == 97
    assert raster("canopy", 1).values[30, 9] == 3


def test_a_canopy_says_what_unit_its_heights_have(cut, raster, rng):
    cloud = cut(classed(village(rng, 60, 1).points, crs="EPSG:32610+6360"))
    assert raster("canopy", 2).volumes() == pytest.approx(vx.canopy(cloud, 2).volumes())


def test_degrees_without_a_crs_are_refused_as_a_whole(voxlens, cut, annotated, rng, tmp_path):
    cut(classed(rng.random((400, 3)) * (0.01, 0.01, 30) + (8, 47, 0)), suffix=".npz")
    tiles, out, tif = tmp_path / "in/*", tmp_path / "out", tmp_path / "a.tif"
    commands = [
        ("annotate", "-o", out, "--with", step) for step in ("outliers", "ground", "height")
    ]
    raster = "raster", "-o", tif, "--resolution", 0.001, "--of"
    commands += [(*raster, of) for of in ("terrain", "surface", "canopy")]
    for command in commands:
        assert voxlens(*command, tiles).failed_with("seem to be degrees", "map_tiles"), command
    assert not tiles_in(out) and not tif.exists()
    assert voxlens(*raster, "surface", "--raw", tiles).status == 0

    # Among others in metres, the same tiles are a pole.
    field = classed(lattice((120, 160), (0, 40)))
    field["serial"] = np.arange(400, 2000, dtype=np.int32)
    vx.write(tmp_path / "in" / "field.npz", field)
    assert (annotated("outliers,ground,height")["classification"][400:] == 2).all()


def test_resuming_redoes_only_the_tiles_that_a_change_can_reach(annotated, rng, tmp_path):
    (tmp_path / "in").mkdir()

    def write(number, stray=()):
        cloud = classed([*lattice((200 * number, 200 * number + 200), (0, 12), 2), *stray])
        cloud["serial"] = np.arange(len(cloud), dtype=np.int32) + 1000 * number
        vx.write(tmp_path / "in" / f"{number}.laz", cloud)

    def written(steps):
        result = annotated(steps, "--resume")
        fresh = annotated(steps, out="fresh")
        for name in fresh.attributes:
            np.testing.assert_array_equal(result[name], fresh[name])
        return result.metadata["outcome"].out.split(": ")[1].split()[0]

    for number in range(7):
        write(number)
    assert written("outliers") == "7"
    write(0, [[100, 6, 40]])
    assert written("outliers") == "2"
    assert written("outliers,ground,height") == "7"
    write(0, [[100, 6, -40]])
    assert written("outliers,ground,height") in ("2", "3")  # by how far the ground filter reaches

    # Whether this is a stray depends on what any tile may come to hold near it.
    write(6, [[1300, 900, 0]])
    assert written("outliers") == "7"
    write(0, [[1300 + x, 901, 0] for x in range(5)])
    written("outliers")
    assert not is_noise(vx.read(tmp_path / "out" / "6.laz")).any()
