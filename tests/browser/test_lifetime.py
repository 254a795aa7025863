"""The served dashboard through a reload, a closed tab and a stopped server."""

import re

import numpy as np
import psutil
from playwright.sync_api import expect

import voxlens as vx
from benchmarks.served import served

expect.set_options(timeout=30_000)


def test_a_reload_keeps_the_scan_and_kernels_end_with_their_pages(browser, tmp_path, rng):
    for name, count in (("first", 100), ("uploaded", 234)):
        np.save(tmp_path / f"{name}.npy", rng.random((count, 3)) * (count / 100))

    def opened(url):
        page = browser.new_context().new_page()
        page.goto(url, timeout=90_000)
        expect(page.locator(".vx-title")).to_contain_text("first.npy", timeout=90_000)
        return page

    with served(tmp_path / "first.npy") as (url, process):
        server, page = psutil.Process(process.pid), opened(url)
        page.locator("input[type=file]").set_input_files(tmp_path / "uploaded.npy")
        expect(page.locator(".vx-tiles")).to_contain_text("234")
        label = f"point {page.get_by_label('Point', exact=True).input_value()}"
        expect(page.locator(".vx-view").get_by_text(label)).to_be_visible()
        page.get_by_label("Hash").select_option("spatial")
        page.get_by_label("Voxel size (").fill("0.37")
        page.get_by_label("Voxel size (").press("Enter")
        page.get_by_label("Colour by").select_option("outliers")
        page.get_by_label("Deviations").fill("1.25")
        page.get_by_label("Deviations").press("Enter")
        expect(page.locator(".vx-analysis .vx-answer")).to_contain_text("1.25 deviations")
        picture, note = page.locator(".vx-picture"), page.locator(".vx-scene > .vx-note")
        for keys in ("l Space", "ArrowLeft " * 30 + "Space", "ArrowUp " * 30 + "Space Enter s"):
            for key in keys.split():
                picture.press(key)
        expect(note).to_contain_text(re.compile(r"The section .* holds \d+ point"))
        tools = note.inner_text()

        kernels = server.children()
        page.reload(timeout=90_000)
        expect(page.locator(".vx-title")).to_contain_text("uploaded.npy", timeout=90_000)
        for label, value in {
            "Voxel size (": "0.37",
            "Hash": "spatial",
            "Colour by": "outliers",
            "Deviations": "1.25",
        }.items():
            expect(page.get_by_label(label)).to_have_value(value)
        expect(note).to_have_text(tools)
        assert kernels
        assert not psutil.wait_procs(kernels, 30)[1]

        kernels, other = server.children(), opened(url)
        page.close(run_before_unload=True)
        assert kernels
        expect(other.get_by_role("alert")).to_have_count(0)
        assert not psutil.wait_procs(kernels, 30)[1]

        process.terminate()
        expect(other.get_by_role("alert")).to_contain_text("The server does not answer")
        other.close()


def test_a_copy_of_the_address_keeps_its_own_scan_and_results(browser, tmp_path, rng):
    clouds = {"first": rng.random((123, 3)), "second": rng.random((234, 3))}
    for name, points in clouds.items():
        np.save(tmp_path / f"{name}.npy", points)

    def expect_scan(page, name):
        expect(page.locator(".vx-title")).to_contain_text(name, timeout=90_000)

    def upload(page, name):
        page.locator("input[type=file]").set_input_files(tmp_path / name, timeout=90_000)
        expect_scan(page, name)

    with served(tmp_path / "second.npy") as (url, _), browser.new_context() as window:
        first, second = window.new_page(), window.new_page()
        first.goto(url, timeout=90_000)
        upload(first, "first.npy")
        for name in ("outliers", "clusters"):
            first.get_by_label("Colour by").select_option(name)
            expect(first.locator(".vx-legend")).to_contain_text(name)

        second.goto(first.url, timeout=90_000)
        expect_scan(second, "first.npy")
        upload(second, "second.npy")
        first.reload(timeout=90_000)
        expect_scan(first, "first.npy")
        expect(first.locator(".vx-analysis .vx-note")).to_contain_text("outlier, cluster.")
        first.get_by_label("What to download").select_option("all\xa0points")
        with first.expect_download() as download:
            first.get_by_role("button", name="Download", exact=True).click()
        download.value.save_as(tmp_path / "all.ply")
    saved = vx.read(tmp_path / "all.ply")
    assert list(saved.attributes) == ["outlier", "cluster"]
    np.testing.assert_array_equal(saved["outlier"], vx.outliers(clouds["first"]))
