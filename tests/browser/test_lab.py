"""The dashboard's tutorial in JupyterLab, as `jupyter lab notebooks` serves it."""

import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import voxlens as vx

TUTORIAL = Path(__file__).parents[2] / "notebooks" / "07-the-dashboard.ipynb"
expect.set_options(timeout=60_000)


@pytest.fixture
def lab(tmp_path):
    """The URL of a copy of the tutorial, on a server with no settings and no news."""
    (served := tmp_path / "notebooks").mkdir()
    shutil.copy(TUTORIAL, served)
    token = secrets.token_hex(16)
    folders = "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR"
    environment = os.environ | {name: str(tmp_path / name) for name in folders}
    command = [
        *(sys.executable, "-m", "jupyterlab", served, "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", "--expose-app-in-browser", "--LabApp.news_url=None"),
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment["JUPYTER_TOKEN"] = token
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127.0.0.1:[1-9]\d*/lab", line) for line in server.stderr)
            yield f"{next(filter(None, found))[0]}/tree/{TUTORIAL.name}?token={token}"
        finally:
            server.terminate()
            server.communicate()


def restart_and_run_all(page):
    page.evaluate("void jupyterapp.commands.execute('notebook:restart-run-all')")
    page.get_by_role("button", name="Confirm Kernel Restart").click()
    expect(page.locator(".jp-InputPrompt", has_text="*").first).to_be_attached()
    expect(page.locator(".vx-legend")).to_contain_text("outlier")
    page.wait_for_function("""() => [...jupyterapp.shell.currentWidget.model.cells]
        .every(cell => cell.type != "code" || cell.executionCount)""")


def test_after_restart_and_run_all_the_view_download_and_upload_work(browser, lab, tmp_path, rng):
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.goto(lab, timeout=90_000)
    picture = page.get_by_alt_text("The dashboard, showing the sample scan")
    expect(picture).to_have_js_property("naturalWidth", 960)
    page.wait_for_function(
        "jupyterapp.shell.currentWidget.sessionContext.session?.kernel.status == 'idle'"
    )
    restart_and_run_all(page)
    page.locator(".vx-root").scroll_into_view_if_needed()
    expect(page.locator(".vx-view canvas")).to_have_attribute("data-points", "343274")
    for title in page.locator(".vx-root .lm-TabBar-tabLabel").all():
        assert title.evaluate("e => e.scrollWidth <= e.clientWidth")

    with page.expect_download() as download:
        page.get_by_role("button", name="Download", exact=True).click()
    download.value.save_as(tmp_path / "coarse.ply")
    assert vx.read(tmp_path / "coarse.ply")["outlier"].shape == (26_683,)
    np.save(tmp_path / "own.npy", rng.random((234, 3)))
    page.locator(".vx-files input[type=file]").set_input_files(tmp_path / "own.npy")
    expect(page.locator(".vx-view canvas")).to_have_attribute("data-points", "234")
    expect(page.locator(".vx-root").get_by_role("alert")).to_have_count(0)
    page.close()
