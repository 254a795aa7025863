"""Two clouds of five million points in `show`: how soon they appear, and the tools answer."""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.harness import report
from benchmarks.served import in_kernel, open_voila, voila

ROUNDS = 5

# Software WebGL may still be drawing the last change: wait for twenty prompt frames in a row.
AT_REST = """async () => {
  for (let prompt = 0; prompt < 20; ) {
    const before = performance.now();
    await new Promise(requestAnimationFrame);
    prompt = performance.now() - before < 50 ? prompt + 1 : 0;
  }
}"""

# Gives the page a function that times each frame from a start, until the picture is complete.
FRAMES_FROM = """window.framesFrom = start => new Promise(resolve => {
  const times = [];
  const observer = new MutationObserver(changes => {
    const picture = changes.at(-1).target, pixel = new Uint8Array(4);
    if (changes.some(change => change.attributeName === "data-points")) {
      const gl = picture.querySelector("canvas").getContext("webgl2");
      gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, pixel); // waits for the frame
      if (picture.dataset.points > 0) times.push(performance.now() - start);
    }
    if (times.length && picture.ariaBusy === "false") observer.disconnect(), resolve(times);
  });
  observer.observe(document.body, {subtree: true, attributeFilter: ["data-points", "aria-busy"]});
})"""

_ON_INPUT = """kind => void (window.frames_ = new Promise(resolve => document.addEventListener(
  kind, event => resolve(framesFrom(event.timeStamp)), {capture: true, once: true})))"""

_CELL = """
import ipywidgets, numpy as np, voxlens as vx
from benchmarks.scans import scan, tiled
before = vx.PointCloud(tiled(scan(), 5, 2)[:5_000_000])
after = vx.PointCloud(before.points[::-1] + 0.05)
holder = ipywidgets.VBox()
holder
"""
_SHOW = "view = vx.show(before=before, after=after); holder.children = [view]"


def time_two_clouds(page: Any) -> None:
    """The page must have `FRAMES_FROM` as a first script."""
    with voila(_CELL) as url:
        open_voila(page, url)
        in_kernel(page, "len(after)")
        first = _frames(page, "change", lambda: in_kernel(page, _SHOW))
        said = f"first frame {first[0]:.0f} ms, complete {first[-1]:.0f} ms"
        report("two clouds of 5M: the first show of a kernel", said)

        page.get_by_role("button", name="Section", exact=True).click()
        move = partial(page.keyboard.press, "PageUp")
        _time(page, "moving the section", "keydown", move, "first frame", "new points")
        said = page.locator(".vx-scene > .vx-note").inner_text()
        report("two clouds of 5M: in that section", said.rpartition("thick. ")[2])
        page.keyboard.press("s")
        page.keyboard.press("l")
        _time(page, "a lasso", "pointerup", lambda: _circle(page))


def _circle(page: Any) -> None:
    """Each lasso is a little wider than the last, so that it holds other points."""
    box = page.locator(".vx-picture").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    width = page.evaluate("window.lassoWidth = (window.lassoWidth ?? 150) + 10")
    page.mouse.move(x - width, y)
    page.mouse.down()
    for corner in ((x, y - 100), (x + width, y), (x, y + 100)):
        page.mouse.move(*corner, steps=30)
    page.mouse.up()


def _frames(page: Any, event: str, act: Callable[[], Any]) -> list[float]:
    page.evaluate(AT_REST)
    page.evaluate(_ON_INPUT, event)
    act()
    return page.evaluate("frames_")


def _time(page: Any, work: str, event: str, act: Callable[[], Any], *stages: str) -> None:
    """`stages` name the frames that come before the complete one."""
    rounds = []
    for _ in range(ROUNDS):
        in_kernel(page, "pass")
        page.locator(".vx-picture[aria-busy=false]").wait_for()
        rounds.append(_frames(page, event, act))
    medians = {
        name: statistics.median(frames[min(number, len(frames) - 1)] for frames in rounds)
        for number, name in enumerate(stages)
    }
    last = statistics.median(frames[-1] for frames in rounds)
    said = [f"{name} {ms:.0f} ms" for name, ms in (medians | {"complete": last}).items()]
    report(f"two clouds of 5M: {work}", ", ".join(said))
