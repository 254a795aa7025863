"""`voxlens explore` and a Chromium to look at it, for the benchmark and the browser tests."""

import contextlib
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

COMMAND = [sys.executable, "-m", "voxlens", "explore"]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextlib.contextmanager
def served(*arguments: Any, **options: Any) -> Iterator[tuple[str, subprocess.Popen]]:
    """Runs `voxlens explore`, and yields the URL that it prints and its process."""
    command = [*COMMAND, "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())
            if not url:
                raise RuntimeError("voxlens explore printed no URL")
            yield url[0], process
        finally:
            process.terminate()


@contextlib.contextmanager
def chromium() -> Iterator[Any]:
    """Yields a headless browser. Its WebGL runs in software, so it needs no GPU."""
    from playwright.sync_api import sync_playwright

    flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        try:
            yield browser
        finally:
            browser.close()
