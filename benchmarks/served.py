"""Served pages and a Chromium to look at them, for the benchmark and the browser tests."""

import contextlib
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

COMMAND = [sys.executable, "-m", "voxlens", "explore"]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

# A box that runs Python in the page's kernel. The result of a last expression comes back as JSON.
_CONSOLE = """
import ast, json, traceback, ipywidgets
_code, _result = ipywidgets.Text(description="Python", continuous_update=False), ipywidgets.Text()
_result.add_class("console-result")

def _run(change):
    number, code = json.loads(change.new)
    try:
        lines = ast.parse(code)
        last = lines.body.pop().value if isinstance(lines.body[-1], ast.Expr) else "None"
        exec(ast.unparse(lines), globals())
        value = eval(last if last == "None" else ast.unparse(last), globals())
        _result.value = json.dumps([number, value, None], default=lambda array: array.tolist())
    except Exception:
        _result.value = json.dumps([number, None, traceback.format_exc()])

_code.observe(_run, "value")
display(ipywidgets.HBox([_code, _result], layout={"height": "1px", "overflow": "hidden"}))
"""
_ASK = """async ([number, code]) => {
  const line = document.querySelector(".console-result").parentNode;
  const [box, result] = line.querySelectorAll("input");
  box.value = JSON.stringify([number, code]);
  box.dispatchEvent(new Event("change", {bubbles: true}));
  while (!result.value.startsWith(`["${number}"`)) await new Promise(wake => setTimeout(wake, 10));
  return JSON.parse(result.value);
}"""


def open_voila(page: Any, url: str) -> None:
    """Opens a page of `voila`, and waits until `in_kernel` works."""
    # Voilà's own page asks for an icon font.
    page.route(lambda asked: not asked.startswith(("http://127", "blob:")), lambda r: r.abort())
    page.goto(url, timeout=90_000)
    page.locator(".console-result").wait_for(state="attached", timeout=90_000)


def in_kernel(page: Any, code: str) -> Any:
    """Runs Python behind a page of `voila`, and returns the value of its last expression."""
    _, value, error = page.evaluate(_ASK, [secrets.token_hex(4), code])
    if error:
        raise RuntimeError(error)
    return value


@contextlib.contextmanager
def voila(code: str) -> Iterator[str]:
    """Serves a cell under plain Voilà, and yields the URL. `in_kernel` runs more code there."""
    import nbformat

    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        cells = [nbformat.v4.new_code_cell(source) for source in (_CONSOLE, code)]
        kernel = {"name": "python3", "display_name": "Python", "language": "python"}
        path = Path(folder, "page.ipynb")
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
        probe.bind(("127.0.0.1", 0))
        address, token = probe.getsockname(), secrets.token_hex(16)
        probe.close()
        command = [sys.executable, "-m", "voila", str(path), "--no-browser", f"--token={token}"]
        command += ["--Voila.ip=127.0.0.1", f"--port={address[1]}", "--Voila.log_level=ERROR"]
        command += ["--KernelManager.transport_encryption=required"]
        paths = {"PYTHONPATH": str(Path(__file__).parents[1]), "JUPYTER_CONFIG_DIR": folder}
        with subprocess.Popen(command, env=os.environ | paths) as server:
            try:
                while server.poll() is None and not _is_listening(address):
                    time.sleep(0.1)
                yield f"http://127.0.0.1:{address[1]}/?token={token}"
            finally:
                server.terminate()


def _is_listening(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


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
