"""How soon the dashboard and `show` answer, timed in Chromium with WebGL in software."""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import DATA, report
from benchmarks.scans import scan, tiled
from benchmarks.served import CHROMIUM, chromium, served
from benchmarks.viewing import AT_REST, FRAMES_FROM, time_two_clouds

ROUNDS = 5

# For each selector, the milliseconds from the user's input to the frame that shows it changed.
WATCH = """selectors => {
  let input;
  for (const kind of ["pointerup", "keydown"])
    document.addEventListener(kind, event => (input = event.timeStamp), true);
  window.changed = Promise.all(selectors.map(selector => new Promise(resolve => {
    const observer = new MutationObserver(() => {
      observer.disconnect();
      requestAnimationFrame(() => resolve(performance.now() - input));
    });
    const all = {subtree: true, childList: true, attributes: true};
    observer.observe([...document.querySelectorAll(selector)].at(-1), all);
  })));
}"""

# Turns the wheel over a place, and times from its last notch until the last new points are drawn.
ZOOM = """async ([x, y, notches]) => {
  const picture = document.querySelector(".vx-picture"), box = picture.getBoundingClientRect();
  const [clientX, clientY] = [box.x + x * box.width, box.y + y * box.height];
  for (let notch = 0; notch < notches; notch++) {
    await new Promise(wake => setTimeout(wake, 50));
    picture.dispatchEvent(new WheelEvent("wheel", {deltaY: -120, clientX, clientY}));
  }
  return (await framesFrom(performance.now())).at(-1);
}"""

OPEN_TEN_MILLION = """
import resource, sys, time
import voxlens as vx
from benchmarks.scans import scan, tiled
points = tiled(scan(), 5, 4)
start = time.perf_counter()
dashboard = vx.explore(points, device=sys.argv[1] or None)
seconds = time.perf_counter() - start
for tab in (1, 2):
    dashboard._tabs.selected_index = tab
dashboard.color_by = "interpolation error"
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
print(f"{len(points):,} points in {seconds:.1f} s, peak {peak / 1e9:.2f} GB")
"""


def run(device: str | None) -> None:
    if CHROMIUM is None:
        return report("the dashboard", "not measured: there is no chromium on PATH")
    options = ["--device", device] if device else []
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.add_init_script(FRAMES_FROM)
        time_two_clouds(page)
        start = time.perf_counter()
        with served(DATA / "lone_star.laz", *options) as (url, _):
            page.goto(url)
            page.locator(".vx-view").get_by_text(re.compile(r"point \d")).wait_for()
            page.evaluate("new Promise(requestAnimationFrame)")
            report("lone_star: command to drawn page", f"{time.perf_counter() - start:.1f} s")
            _interact(page)
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder, "tiled.npy"), tiled(scan(), 5, 4))
            with served(path, *options) as (url, _):
                page.goto(url, timeout=120_000)
                page.locator("[data-points]").wait_for(timeout=120_000)
                _zoom(page)
    opened = subprocess.run(
        [sys.executable, "-c", OPEN_TEN_MILLION, device or ""],
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    report("lone_star tiled 20 times: opening", opened.stdout.strip())


def _interact(page: Any) -> None:
    view, size = (
        page.locator(".vx-picture").bounding_box(),
        page.get_by_label("Voxel size ("),
    )

    def pick(turn: int) -> None:
        x, y = view["x"] + 0.65 * view["width"], view["y"] + 0.3 * view["height"]  # in the trees
        page.mouse.click(x + 6 * turn, y)

    def resize(turn: int) -> None:
        size.fill(f"{0.101 + turn / 1000:.3f}")
        size.press("Enter")

    def slide(turn: int) -> None:
        track = page.locator(".vx-load .noUi-base").first
        track.click(position={"x": track.bounding_box()["width"] * (0.45 + turn / 13), "y": 2})

    _time(page, "a pick", pick, ".vx-neighbors")
    _time(page, "a new voxel size", resize, ".vx-neighbors")
    page.get_by_text("How full should a table be?").click()
    page.locator(".vx-load .vx-answer b").first.wait_for()
    _time(page, "a new load factor", slide, ".vx-load")
    _time(page, "a new voxel size, with the load tab open", resize, ".vx-load")


def _zoom(page: Any) -> None:
    """Zooms in on five places from above.

    Six notches of the wheel go part of the way. After eleven, every point in view is drawn.
    """
    for notches in (6, 11):
        samples, in_view = [], []
        for x, y in ((0.5, 0.5), (0.3, 0.3), (0.7, 0.4), (0.4, 0.7), (0.62, 0.66)):
            for name in ("Show all", "Top"):
                page.get_by_role("button", name=name, exact=True).click()
                page.wait_for_timeout(1000)
            page.evaluate(AT_REST)
            samples.append(page.evaluate(ZOOM, [x, y, notches]))
            said = page.locator(".vx-scene > .vx-note").inner_text()
            in_view.append(int(re.search(r"([\d,]+) points in view", said)[1].replace(",", "")))
        seen = f"{min(in_view):,} to {max(in_view):,} points in view"
        timed = f"median {statistics.median(samples):.0f} ms, at most {max(samples):.0f} ms"
        report(f"lone_star tiled 20 times: zooming {notches} notches", f"{timed}; {seen}")


def _time(page: Any, work: str, act: Callable[[int], None], panel: str) -> None:
    samples = []
    for turn in range(ROUNDS):
        page.evaluate(AT_REST)
        page.evaluate(WATCH, [f"{panel} .vx-answer", f"{panel} .vx-chart"])
        act(turn)
        late = "new Promise((_, fail) => setTimeout(fail, 10000, 'the page did not change'))"
        samples.append(page.evaluate(f"Promise.race([window.changed, {late}])"))
    answer, charts = map(statistics.median, np.transpose(samples))
    report(f"lone_star: {work}", f"answer {answer:.0f} ms, last chart {charts:.0f} ms")
