"""`voxlens explore --after`, used in Chromium."""

import re

import numpy as np
from playwright.sync_api import expect

import voxlens as vx
from benchmarks.served import served

expect.set_options(timeout=30_000)


def test_a_click_draws_the_cylinder_and_a_reload_keeps_the_pair(browser, tmp_path, rng):
    before, after = rng.random((2, 6000, 3)) * (10, 10, 0.02)
    after[:, 2] += 0.3
    paths = tmp_path / "before.npy", tmp_path / "<i>after.npy"
    for path, points in zip(paths, (before, after), strict=True):
        np.save(path, points)
    change = vx.m3c2(before, after, 0.4)
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    with served(paths[0], "--after", paths[1]) as (url, _):
        page.goto(url, timeout=90_000)
        picture, answer = page.locator(".vx-picture"), page.locator(".vx-analysis .vx-answer")
        label = picture.get_by_text(re.compile(r"point \d"))
        label.wait_for(timeout=90_000)
        expect(page.locator(".vx-title")).to_contain_text("before.npy → <i>after.npy")
        expect(page.locator(".vx-legend")).to_contain_text("not significant")
        page.get_by_label("Cylinder radius").fill("0.4")
        page.get_by_label("Cylinder radius").press("Enter")
        expect(answer).to_contain_text("a radius of 0.4 ")

        first, box = label.text_content(), picture.bounding_box()
        picture.click(position={"x": box["width"] * 0.35, "y": box["height"] * 0.55})
        expect(label).not_to_have_text(first)
        point = int(label.text_content().split()[1])
        said = f"Point {point} has changed by {change['distance'][point]:+.5f}"
        expect(answer).to_contain_text(said)
        for scan, name, color in (("before", "earlier", "#009e73"), ("after", "later", "#762a83")):
            count = int(change[f"count_{scan}"][point])
            expect(picture).to_contain_text(f"{name}: {count} points")
            expect(picture.locator(f"circle[fill='{color}']")).to_have_count(count + 1)  # the key's

        page.reload(timeout=90_000)
        expect(answer).to_contain_text(said, timeout=90_000)
        page.close()
    assert not faults
