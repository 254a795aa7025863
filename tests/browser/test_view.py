"""`vx.show` under Voilà, used in Chromium and judged by its pixels and by what Python sees."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.served import in_kernel, open_voila, voila

expect.set_options(timeout=30_000)

BLUE, ORANGE, WASH = (0x00, 0x72, 0xB2), (0xE6, 0x9F, 0x00), (0xF1, 0xF4, 0xF7)
HOSTILE = "<img src=x onerror=alert(1)> $x^2$"
# Two floors of a building, at map coordinates.
CELL = """
import ipywidgets, numpy as np, voxlens as vx
rng, corner = np.random.default_rng(0), np.array([500_000, 4_900_000, 800])
floor = vx.PointCloud(corner + rng.random((20_000, 3)) * (20, 20, 0), crs="EPSG:32612")
roof = floor.points + (0, 0, 3)
holder = ipywidgets.VBox()

def put(*views):
    global view
    old, holder.children, view = holder.children, views, views[0]
    for each in old:
        each.close()

holder
"""


@pytest.fixture(scope="module")
def session(browser):
    page, faults = browser.new_page(viewport={"width": 1000, "height": 750}), []
    with voila(CELL) as url:
        open_voila(page, url)
        page.on("console", lambda line: "WebGL:" in line.text and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append("a script ran"), dialog.dismiss()))
        yield page, faults
        page.close()


class User:
    def __init__(self, page):
        self.page, self.picture = page, page.locator(".vx-picture")
        self.note = page.locator(".vx-scene > .vx-note")

    def run(self, code):
        return in_kernel(self.page, code)

    def show(self, arguments, top=False):
        """Without shading, a pixel has exactly its point's colour."""
        self.run("put(ipywidgets.Label())")
        expect(self.picture).to_have_count(0)
        self.run(f"put(vx.show({arguments}))")
        self.page.get_by_label("Shading").uncheck()
        if top:
            self.button("Top").click()
        self.pixels()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def pixels(self):
        """The canvas, once the kernel has answered and the frame is whole."""
        self.run("pass")
        expect(self.picture).to_have_attribute("aria-busy", "false")
        box = self.picture.bounding_box()
        self.corner = np.round([box["x"], box["y"]]).astype(int)
        hidden = ".vx-picture svg, .vx-hint, .vx-waiting { visibility: hidden }"
        whole = np.array(Image.open(io.BytesIO(self.page.screenshot(style=hidden))).convert("RGB"))
        (left, top), height, width = self.corner, round(box["height"]), round(box["width"])
        return whole[top : top + height, left : left + width]

    def count(self, color):
        return int((self.pixels() == color).all(axis=2).sum())

    def click(self, column, row):
        self.page.mouse.click(*(self.corner + np.array([column, row])).tolist())

    def drag(self, *places):
        self.page.mouse.move(*map(float, places[0]))
        self.page.mouse.down()
        for place in places[1:]:
            self.page.mouse.move(*map(float, place), steps=4)
        self.page.mouse.up()

    def press(self, keys):
        self.picture.focus()
        for key in keys.split():
            self.page.keyboard.press(key)

    def middle(self, locator=None):
        box = (locator or self.picture).bounding_box()
        return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


@pytest.fixture
def user(session):
    page, faults = session
    yield User(page)
    found, faults[:] = faults[:], []
    assert not found


def test_each_layer_has_its_colour_and_a_switch_and_its_name_is_text(user):
    user.show(f"floor, **{{{HOSTILE!r}: roof}}")
    blue, orange = user.count(BLUE), user.count(ORANGE)
    assert orange > 2 * blue > 2000  # the roof hides most of the floor
    user.page.get_by_label(HOSTILE, exact=True).uncheck()
    assert (user.count(ORANGE), user.count(BLUE) > 2 * blue) == (0, True)
    assert user.page.locator("img[src=x]").count() == 0
    user.page.get_by_label("Colour of layer 1").select_option("x")
    expect(user.page.locator(".vx-legend")).to_contain_text("≤ 500000")
    assert user.count(BLUE) == 0


def test_a_click_finds_the_very_point_that_is_drawn_at_that_pixel(user):
    user.run("crowd = rng.random((60_000, 3)); colors = rng.integers(0, 256, (60_000, 3), 'u1')")
    user.run("crowd[30_000:] = crowd[:30_000]")  # copies, of which only one can show
    user.show("(crowd, colors)")
    user.run("rows = []; view._on_click = lambda spot: rows.append(spot['row'])")
    pixels = user.pixels()
    places = np.argwhere((pixels[9:-9, 9:-9] != WASH).any(axis=2)) + 9
    places = places[np.random.default_rng(0).choice(len(places), 40)]
    for row, column in places:
        user.click(column, row)
    assert user.run("colors[rows]") == pixels[tuple(places.T)].tolist()


def test_the_ceiling_comes_off_and_the_section_is_dragged_and_seen_from_both_ways(user):
    user.show("floor, roof")
    user.run("seen = []; view.observe(lambda change: seen.append(change.new), 'section')")
    user.button("Section").click()
    user.page.get_by_label("Cut").select_option("ceiling off")
    assert (user.count(ORANGE), user.count(BLUE) > 20_000) == (0, True)

    user.page.get_by_label("Cut").select_option("across x")
    before, start = user.pixels(), user.middle(user.page.locator(".vx-handle"))
    x = user.run("view.section.point[0]")
    user.drag(start, np.add(start, (120, 0)))
    columns = [np.nonzero((each == BLUE).all(axis=2))[1].mean() for each in (before, user.pixels())]
    assert columns[1] - columns[0] == pytest.approx(120, abs=30)
    assert 3 < user.run("view.section.point[0]") - x < 9
    assert user.run("seen[-1] == view.section and len(seen) > 2")
    expect(user.note).to_contain_text(re.compile(r"The section is at x = 5000\d\d\.\d{3}, and"))

    def extent():
        return np.ptp(np.argwhere((user.pixels() == BLUE).all(axis=2)), axis=0)

    user.button("Face on").click()
    height, width = extent()
    assert (height < 20, width > 700) == (True, True)  # the floor is a level line
    user.button("Edge on").click()
    user.page.get_by_label("layer 2", exact=True).uncheck()
    assert min(extent()) < max(extent()) / 5
    user.button("Section").click()
    assert user.run("seen[-1]") is None


@pytest.mark.parametrize("name", ["topography.laz", "mvk_thin.las", "kitti/000000.bin"])
def test_a_new_section_of_a_real_scan_has_points_in_it(user, scan_path, name):
    user.run(f"scan = vx.read({str(scan_path(name))!r})")
    user.show("scan")
    user.button("Section").click()
    share = "(abs((scan.points - view.section[0]) @ view.section[1]) < view.section[2] / 2).mean()"
    for cut in ("across z", "across x", "facing me"):
        user.page.get_by_label("Cut").select_option(cut)
        user.pixels()
        assert user.run(share) > 0.02


def test_a_section_from_python_is_drawn_and_moves_by_keys(user):
    user.show("floor, roof")
    user.run("view.section = corner, (0, 0, 1), 5.9")
    expect(user.page.get_by_label("Cut")).to_have_value("z")
    assert (user.count(ORANGE), user.count(BLUE) > 0) == (0, True)
    user.press("PageUp")
    assert user.count(ORANGE) > 0
    user.press("Shift+PageDown " * 6)
    assert (user.count(ORANGE), user.run("view.section.thickness")) == (
        0,
        pytest.approx(5.9 * 0.8**6),
    )
    user.page.get_by_label("Position").press("End")
    assert (user.count(BLUE), user.run("view.section.point[2]")) == (0, 803)
    user.press("s")
    assert (user.count(BLUE) > 0, user.run("view.section")) == (True, None)


def test_the_ruler_measures_between_two_clicked_points_exactly(user):
    user.run("a, b = corner + np.array([[[0.001, 0, 0]], [[3.001, 4, 12]]])")
    user.show("vx.PointCloud(a, crs='EPSG:32612'), b")
    user.button("Ruler").click()
    for color in (BLUE, ORANGE):
        user.click(*np.argwhere((user.pixels() == color).all(axis=2))[0, ::-1])
    expect(user.picture.get_by_text("13.000 m")).to_be_visible()
    assert user.run("np.array_equal(view.measured, np.vstack([a, b]))")
    user.press("Escape")
    expect(user.picture.get_by_text("13.000 m")).to_have_count(0)
    assert user.run("view.measured") is None


def test_a_surface_is_drawn_whole_measured_by_keys_and_has_a_profile(user):
    user.run("slope = vx.Raster(np.array([[0.0, 5], [0, 5]]), (0, 0, 20, 20), 10)")
    user.show("slope", top=True)
    assert (user.pixels()[100:-100, 300:-300] != WASH).any(axis=2).all()
    user.press("r Enter" + " ArrowRight" * 25 + " Enter")
    expect(user.note).to_contain_text("across and")
    first, second = np.array(user.run("view.measured"))
    assert [first[2], second[2]] == pytest.approx(
        [(first[0] - 5) / 2, (second[0] - 5) / 2], abs=0.01
    )
    assert 1 < second[0] - first[0] < 4
    user.run("view.section = (10, 10, 0), (0, 1, 0), 1e-4")
    user.button("Face on").click()
    rows, columns = np.nonzero((user.pixels() == (0x1C, 0x25, 0x30)).all(axis=2))
    assert np.ptp(columns) > 500
    assert np.ptp(rows) / np.ptp(columns) == pytest.approx(0.5, abs=0.01)


def test_the_lasso_selects_all_points_in_its_outline_by_mouse_and_by_keys(user):
    user.run("dense = corner + rng.random((900_000, 3)) * (20, 20, 0)")
    user.show("dense=dense", top=True)
    expect(user.note).to_contain_text("of the 900,000 points in view are drawn")
    blue = (user.pixels() == BLUE).all(axis=2)
    metres = 20 / (np.ptp(np.nonzero(blue)[0]) + 1)  # of a pixel
    user.button("Lasso").click()
    square = user.middle() + np.array([[0, 0], [150, 0], [150, -100], [0, -100]])
    user.drag(*square)
    expect(user.note).to_contain_text("The lasso holds")
    user.run("held = lambda: dense[view.selected['dense']] - corner")
    low, high, count = user.run("held().min(0)[:2], held().max(0)[:2], len(held())")
    assert low == pytest.approx([10, 10], abs=0.1)
    assert np.subtract(high, low) == pytest.approx([150 * metres, 100 * metres], abs=0.1)
    assert count == pytest.approx(900_000 / 400 * 15_000 * metres**2, rel=0.03)
    pixels = user.pixels().astype(int)
    assert (pixels[..., 0] - pixels[..., 1] > 150).sum() == pytest.approx(15_000, rel=0.1)

    user.press("Space" + " ArrowLeft" * 20 + " Space" + " ArrowDown" * 20 + " Space Shift+Enter")
    added = user.run("len(held())") - count
    assert added == pytest.approx(900_000 / 400 * 3200 * metres**2, rel=0.06)
    user.press("Escape")
    assert user.run("len(held())") == 0


def test_zooming_in_brings_the_points_of_every_layer(user):
    user.run("a, b = corner + rng.random((2, 400_000, 3)) * (20, 20, 0.1)")
    user.show("a, b", top=True)
    expect(user.note).to_contain_text("of the 800,000 points in view are drawn")
    user.press("+ " * 6)
    expect(user.note).to_contain_text(re.compile(r"All [\d,]+ points in view are drawn"))
    assert user.count(BLUE) == pytest.approx(user.count(ORANGE), rel=0.15)


def test_a_map_grows_in_a_loop_while_the_camera_stays(user):
    user.show("floor, map=roof[:0], path=np.empty((0, 4, 4))")
    user.press("ArrowLeft ArrowLeft")
    before = (user.pixels() == BLUE).all(axis=2)
    user.run(
        "poses = np.tile(np.eye(4), (300, 1, 1))\n"
        "poses[:, :3, 3] = np.linspace(corner, corner + 9, 300)\n"
        "for n in range(1, 301): view.update(map=roof[: 10 * n] - (0, 0, 4), path=poses[:n])"
    )
    expect(user.picture).to_have_attribute("data-points", "23300")
    assert ((user.pixels() == BLUE).all(axis=2) != before).mean() < 0.002  # under the path
    assert user.count(ORANGE) > 500
    assert user.page.locator(".vx-path").get_attribute("d").count("L") == 299


def test_more_views_than_a_browser_has_contexts_for_are_all_drawn(user):
    user.run("put(*[vx.show(floor[:500]) for _ in range(19)])")
    expect(user.picture).to_have_count(19)
    for picture in [*user.picture.all(), user.picture.first]:
        picture.scroll_into_view_if_needed()
        expect(picture).to_have_attribute("aria-busy", "false")
    user.page.wait_for_function(
        "!document.querySelector('.vx-picture canvas').getContext('webgl2').isContextLost()"
    )
    pixels = np.array(Image.open(io.BytesIO(user.picture.first.screenshot())).convert("RGB"))
    assert (pixels == BLUE).all(axis=2).sum() > 500


def test_every_control_fits_a_phone(user):
    user.show("floor, roof")
    user.page.set_viewport_size({"width": 390, "height": 750})
    user.press("s")
    expect(user.button("Edge on")).to_be_in_viewport(ratio=1)
    for part in user.page.locator(".vx-root :is(button, select, input):visible").all():
        box = part.bounding_box()
        assert box["x"] + box["width"] <= 390
    user.page.set_viewport_size({"width": 1000, "height": 750})
