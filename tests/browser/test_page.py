"""The served dashboard, used in Chromium."""

import contextlib
import io
import re

import numpy as np
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect

import voxlens as vx
from benchmarks.served import served

HOSTILE = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def cloud():
    scan = vx.sample_scan()[::12]
    scan[HOSTILE], scan[r"$\frac"] = scan.points[:, 0], scan.points[:, 1]
    return scan


@pytest.fixture(scope="module")
def session(browser, cloud, tmp_path_factory):
    path = tmp_path_factory.mktemp("scans") / f"{HOSTILE}.npz"
    vx.write(path, cloud)
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    with served(path, "--voxel-size", 0.05) as (url, process):
        own = (url.split("?")[0], "blob:", "data:")

        def offline(route):
            if route.request.url.startswith(own):
                return route.continue_()
            faults.append(f"asked for {route.request.url}")
            route.abort()

        page.route("**/*", offline)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append("a script ran"), dialog.dismiss()))
        page.goto(url, timeout=90_000)
        page.locator(".vx-view").get_by_text(re.compile(r"point \d")).wait_for(timeout=90_000)
        yield page, faults, path, psutil.Process(process.pid)
        page.close()


@pytest.fixture
def page(session):
    page, faults, *_ = session
    yield page
    found, faults[:] = faults[:], []
    assert not found


@pytest.fixture
def busy_kernel(session):
    """Within this the kernel answers nothing, as while it works on a large scan."""

    @contextlib.contextmanager
    def paused():
        (kernel,) = session[3].children()
        kernel.suspend()
        try:
            yield
        finally:
            kernel.resume()

    return paused


def type_in(field, text):
    field.fill(str(text))
    field.press("Enter")


def test_a_click_shows_that_points_blend_and_its_voxels_search(page, cloud):
    grid = vx.voxelize(cloud, 0.05)
    page.get_by_text("Where is this value from?").click()
    field = page.get_by_label("Point", exact=True)
    before = field.input_value()
    view = page.locator(".vx-picture")
    box = view.bounding_box()
    view.click(position={"x": box["width"] * 0.4, "y": box["height"] * 0.7})
    expect(field).not_to_have_value(before)
    point = int(field.input_value())
    blend = grid.interpolate(grid.pool(cloud.points[:, 2]))[point]
    answer = page.locator(".vx-neighbors .vx-answer")
    expect(answer).to_contain_text(f"Point {point} gets z = {blend:.4g}")
    nearest = vx.knn(grid.centroids, cloud.points[[point]], 3)[1][0]
    expect(page.locator(".vx-neighbors td:nth-child(2)")).to_have_text([str(n) for n in nearest])

    # The mark is on the point drawn, which is where the click was.
    expect(page.locator(".vx-view").get_by_text(f"point {point}", exact=True)).to_be_visible()
    mark = page.locator(".vx-picture svg").evaluate(  # in one step: each frame has new circles
        "svg => [...svg.querySelectorAll('circle')].at(-1).getBoundingClientRect().toJSON()"
    )
    assert mark["x"] + mark["width"] / 2 == pytest.approx(box["x"] + box["width"] * 0.4, abs=15)
    assert mark["y"] + mark["height"] / 2 == pytest.approx(box["y"] + box["height"] * 0.7, abs=15)
    page.get_by_text("Why is this key slow?").click()
    key = tuple(grid.keys[grid.inverse[point]].tolist())
    expect(page.locator(".vx-probes .vx-answer")).to_contain_text(f"Key {key} is found")


def test_the_slider_and_the_hash_change_the_measured_probes(page, cloud):
    keys = vx.voxelize(cloud, 0.05).keys
    page.get_by_text("How full should a table be?").click()
    slider = page.locator(".vx-load .widget-slider").first
    slider.locator(".noUi-handle").drag_to(slider.locator(".widget-readout"))
    buckets = 2 ** int(np.log2(len(keys) / 0.95))
    prefix, said = keys[: int(0.95 * buckets)], set()
    for name in ("spatial", "default"):
        page.get_by_label("Hash").select_option(name)
        table = vx.HashSet(len(prefix), np.int64, 3, hash=name, max_load_factor=0.95)
        table.insert(prefix)
        hit, miss = table.stats().mean_hit_probes, table.stats().mean_miss_probes
        sentence = f"At load 0.95 a hit takes {hit:.2f} probes and a miss {miss:.2f}"
        expect(page.locator(".vx-load .vx-answer")).to_contain_text(sentence)
        said.add(sentence)
    assert len(said) == 2


def test_names_show_as_text(page):
    expect(page.locator(".vx-title")).to_contain_text(HOSTILE)
    for name in (HOSTILE, r"$\frac", "z"):
        page.get_by_label("Interpolate").select_option(name.replace(" ", "\xa0"))
        expect(page.locator(".vx-tiles")).to_contain_text(f"RMS error in {name}")
        expect(page.locator(".vx-legend")).to_contain_text(name)
    assert page.locator("img[src=x]").count() == 0


def test_a_bad_value_is_a_message(page):
    field = page.get_by_label("Voxel size (")
    type_in(field, "0,5")
    expect(page.get_by_role("alert")).to_contain_text("Voxel size is '0,5'")
    expect(field).to_have_value("0,5")
    type_in(field, 0.05)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_canvas_has_the_legends_colours_and_shading_only_darkens_them(page):
    def pixels():
        page.evaluate("new Promise(requestAnimationFrame)")
        picture = Image.open(io.BytesIO(page.locator(".vx-view canvas").screenshot()))
        return np.array(picture.convert("RGB")).reshape(-1, 3)

    page.get_by_label("Colour by").select_option("outliers")
    expect(page.locator(".vx-analysis .vx-answer")).to_contain_text("the threshold of")
    shaded = pixels()
    page.get_by_label("Shading").uncheck()
    page.get_by_label("Deviations").fill("2.0")
    page.get_by_label("Deviations").press("Enter")
    expect(page.get_by_label("Deviations")).to_have_value("2")  # so the kernel has caught up
    flat = pixels()
    kept = (flat == (0x9D, 0xB7, 0xCC)).all(axis=1)
    assert kept.mean() > 0.2
    assert 0.6 < shaded[kept].mean() / flat[kept].mean() < 0.98


def test_sliders_have_names_charts_have_text_and_a_traces_end_is_in_view(page):
    page.get_by_text("Where is this value from?").click()
    expect(page.get_by_role("slider", name="Neighbours, k")).to_be_visible()
    expect(page.get_by_alt_text("Neighbours, sized by weight")).to_be_visible()
    page.get_by_text("How full should a table be?").click()
    page.get_by_label("Layout").select_option("slab")  # which makes the slider anew
    expect(page.get_by_role("slider", name="Load factor")).to_have_attribute("aria-valuemax", "8.0")
    page.get_by_label("Layout").select_option("linear")
    page.get_by_text("Why is this key slow?").click()
    page.locator(".vx-probes .vx-chips button").first.click()
    page.add_style_tag(content=".vx-trace > div { max-height: 80px !important }")
    rows = page.locator(".vx-trace tbody tr")
    expect(rows.nth(4)).to_be_attached()
    expect(rows.nth(3).locator("td").last).not_to_be_in_viewport()
    expect(rows.last.locator("td").last).to_be_in_viewport(ratio=0.9)


def test_a_click_does_not_overtake_the_changes_before_it(page, cloud, busy_kernel):
    page.get_by_text("Why is this key slow?").click()
    type_in(page.get_by_label("Key", exact=True), "1000, 0, 0")
    answer = page.locator(".vx-probes .vx-answer")
    expect(answer).to_contain_text("is absent")
    with page.expect_download() as download, busy_kernel():
        for size, layout, suffix in ((0.2, "slab", "csv"), (0.1, "linear", "npz")):
            type_in(page.get_by_label("Voxel size ("), size)
            page.get_by_label("Layout").select_option(layout)
            page.get_by_label("Format").select_option(suffix)
        page.locator(".vx-probes .vx-chips button").first.click()
        page.get_by_role("button", name="Download", exact=True).click()
    assert download.value.suggested_filename.endswith("-0.1.npz")
    most = vx.voxelize(cloud, 0.1).table.stats().max_probes
    expect(answer).to_contain_text(f"is found in {most} probes")
    type_in(page.get_by_label("Voxel size ("), 0.05)


def test_a_tolerance_is_used_without_enter(page, cloud, busy_kernel):
    dashboard = vx.explore(cloud, 0.05)
    dashboard.sizes.tolerance = 0.02
    advised = dashboard.sizes.advised
    dashboard.close()
    page.get_by_text("Which voxel size?").click()
    expect(page.locator(".vx-sizes .vx-answer")).to_contain_text("Give a tolerance")
    with busy_kernel():
        page.get_by_role("textbox", name="Tolerance").fill("0.02")
        page.get_by_role("button", name="Use it").click()
    assert advised > 0.05
    expect(page.get_by_label("Voxel size (")).to_have_value(f"{advised:g}")
    type_in(page.get_by_label("Voxel size ("), 0.05)


def test_a_button_that_moves_under_the_pointer_is_clicked_unless_the_pointer_leaves(page):
    def press(button):
        button.hover()
        page.mouse.down()

    size, alert = page.get_by_label("Voxel size ("), page.get_by_role("alert")
    page.get_by_text("Why is this key slow?").click()
    type_in(page.get_by_label("Key", exact=True), "1000, 0, 0")
    expect(page.locator(".vx-probes .vx-answer")).to_contain_text("(1000, 0, 0)")
    button = page.get_by_role("button", name="An absent key")
    size.fill("1,5")
    press(button)  # which leaves the box, and its error pushes the tabs down
    expect(alert).to_be_visible()
    page.mouse.up()
    expect(page.locator(".vx-probes .vx-answer")).to_contain_text("(1000, 0, 1)")

    press(button)
    page.mouse.move(5, 5)
    page.mouse.up()
    type_in(size, "0.050")
    expect(size).to_have_value("0.05")  # so the kernel has caught up
    expect(page.get_by_label("Key", exact=True)).to_have_value("1000, 0, 1")


def test_a_late_answer_does_not_overwrite_what_is_being_typed(page, busy_kernel):
    page.get_by_text("Where is this value from?").click()
    field, answer = page.get_by_label("Point", exact=True), page.locator(".vx-neighbors .vx-answer")
    for typed in ("12", "12"):  # the second is what the box had before the answer
        with busy_kernel():
            page.get_by_role("button", name="Next worst").click()
            field.fill(typed)
        expect(answer).to_contain_text("number 1 among the worst")
        field.press("Enter")
        expect(answer).to_contain_text("Point 12 gets")
    page.get_by_role("button", name="Show all").click()


def test_a_comma_is_misread_by_no_box_or_slider(page):
    page.get_by_text("How full should a table be?").click()
    readout, size = page.get_by_label("Load factor, typed"), page.get_by_label("Voxel size (")
    type_in(readout, "0.6")
    expect(page.locator(".vx-load .vx-answer")).to_contain_text("At load 0.60")
    type_in(readout, "0,7")
    expect(readout).to_have_text("0.60")

    button = page.get_by_role("button", name="Download", exact=True)
    with page.expect_download() as first_download:
        size.fill("1,5")
        button.click()
        expect(size).to_be_focused()  # as the kernel's answer to the click
        expect(page.get_by_role("alert")).to_contain_text("Voxel size is '1,5'")
        size.fill("1.5")
        button.click()
    assert "-1.5." in first_download.value.suggested_filename
    expect(page.get_by_role("alert")).to_have_count(0)
    type_in(size, 0.05)


def test_download_is_the_downsampled_cloud(page, cloud, tmp_path):
    page.get_by_label("Format").select_option("npz")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download", exact=True).click()
    download.value.save_as(tmp_path / "coarse.npz")
    coarse, expected = vx.read(tmp_path / "coarse.npz"), vx.voxel_downsample(cloud, 0.05)
    np.testing.assert_array_equal(coarse.points, expected.points)
    np.testing.assert_array_equal(coarse["colors"], expected["colors"])


def test_uploads_bad_and_larger_than_one_message(page, session, cloud, rng, tmp_path):
    (tmp_path / "bad.las").write_text("nonsense")
    page.locator("input[type=file]").set_input_files(tmp_path / "bad.las")
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"^bad\.las"))
    expect(page.locator(".vx-tiles")).to_contain_text(f"{len(cloud):,}")

    vx.write(
        tmp_path / "big.npz", vx.PointCloud(rng.random((3000, 3)), {"f": rng.random((3000, 500))})
    )
    assert (tmp_path / "big.npz").stat().st_size > 10 << 20
    expect(page.get_by_role("button", name="Open file")).to_be_enabled()
    page.locator("input[type=file]").set_input_files(tmp_path / "big.npz")
    expect(page.locator(".vx-tiles")).to_contain_text("3,000")

    type_in(page.get_by_placeholder("type a path"), session[2])
    expect(page.locator(".vx-tiles")).to_contain_text(f"{len(cloud):,}")
    type_in(page.get_by_label("Voxel size ("), 0.05)
    expect(page.locator(".vx-tiles")).to_contain_text(f"{len(vx.voxelize(cloud, 0.05)):,}")


@pytest.mark.parametrize("width", [390, 1020])
def test_every_control_fits_a_narrow_window(page, width):
    page.get_by_text("Where is this value from?").click()
    page.set_viewport_size({"width": width, "height": 800})
    expect(page.get_by_role("button", name="Download", exact=True)).to_be_in_viewport(ratio=1)
    page.wait_for_function(f"document.querySelector('.vx-root').scrollWidth <= {width}")
    for part in page.locator(".vx-root :is(button, select, .lm-TabBar-tabLabel):visible").all():
        box = part.bounding_box()
        assert box["x"] + box["width"] <= width
        assert part.evaluate("e => e.tagName == 'SELECT' || e.scrollWidth <= e.clientWidth")
    page.set_viewport_size({"width": 1280, "height": 800})


def test_zooming_brings_in_every_point_there(page, rng, tmp_path):
    np.save(tmp_path / "dense.npy", rng.random((500_000, 3), np.float32) * (1, 1, 0.01))
    type_in(page.get_by_label("Path"), tmp_path / "dense.npy")
    note, view = page.locator(".vx-scene .vx-note"), page.locator(".vx-picture")
    expect(note).to_contain_text(re.compile("(400,000|399,999) of the"))
    view.hover()
    page.mouse.wheel(0, -1600)
    expect(note).to_contain_text(re.compile(r"All [\d,]+ points in view are drawn"))
    expect(view).to_have_attribute("data-points", re.compile(r"^5\d{4}$"))  # with the backdrop
