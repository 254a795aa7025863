"""The widgets and the dashboard's tutorial in JupyterLab, as `jupyter lab notebooks` serves it."""

import io
import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import voxlens as vx

TUTORIAL = Path(__file__).parents[2] / "notebooks" / "07-the-dashboard.ipynb"
expect.set_options(timeout=60_000)

CELLS = {
    "dashboard.ipynb": ["import voxlens as vx\nvx.explore(vx.sample_scan()[::100])"],
    "growing.ipynb": [
        "import pathlib, time, numpy as np, voxlens as vx\n"
        "points = np.random.default_rng(0).random((900, 3))\n"
        "view = vx.show(start=2 * points[:100] - 0.5)\n"
        "display(view)\n"
        "for count in range(1, 901):\n"
        "    view.update(map=points[:count] + 0.01)\n"
        "while not pathlib.Path('go on').exists():\n"
        "    time.sleep(0.05)",
        "print('held:', view.selected['map'].sum(), view.section.normal)",
    ],
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebooks")
    shutil.copy(TUTORIAL, folder)
    kernel = {"name": "python3", "display_name": "Python", "language": "python"}
    for name, sources in CELLS.items():
        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
        nbformat.write(notebook, folder / name)
    return folder


@pytest.fixture(scope="module")
def lab(served, tmp_path_factory):
    """A notebook's URL, with {} for its name, on a server with no settings and no news."""
    tmp_path = tmp_path_factory.mktemp("jupyter")
    token = secrets.token_hex(16)
    folders = "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR"
    environment = os.environ | {name: str(tmp_path / name) for name in folders}
    arguments = [
        *(sys.executable, "-m", "jupyterlab", served, "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", "--expose-app-in-browser", "--LabApp.news_url=None"),
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment["JUPYTER_TOKEN"] = token
    with subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127.0.0.1:[1-9]\d*/lab", line) for line in server.stderr)
            yield f"{next(filter(None, found))[0]}/tree/{{}}?reset&token={token}"
        finally:
            server.terminate()
            server.communicate()


@pytest.fixture
def open_in_lab(browser, lab):
    page = browser.new_page(viewport={"width": 1440, "height": 900})

    def opened(name):
        page.goto(lab.format(name), timeout=90_000)
        session = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session"
        page.wait_for_function(f"{session}?.kernel.status == 'idle'")
        return page

    yield opened
    page.close()


def command(page, name, arguments="{}"):
    page.evaluate(f"void jupyterapp.commands.execute('{name}', {arguments})")


def restart_and_run_all(page):
    command(page, "notebook:restart-run-all")
    page.get_by_role("button", name="Confirm Kernel Restart").click()
    expect(page.locator(".jp-InputPrompt", has_text="*").first).to_be_attached()
    expect(page.locator(".vx-legend")).to_contain_text("outlier")
    page.wait_for_function("""() => [...jupyterapp.shell.currentWidget.model.cells]
        .every(cell => cell.type != "code" || cell.executionCount)""")


def test_after_restart_and_run_all_the_view_download_and_upload_work(open_in_lab, tmp_path, rng):
    page = open_in_lab(TUTORIAL.name)
    picture = page.get_by_alt_text("The dashboard, showing the sample scan")
    expect(picture).to_have_js_property("naturalWidth", 960)
    restart_and_run_all(page)
    page.locator(".vx-root").scroll_into_view_if_needed()
    expect(page.locator(".vx-picture")).to_have_attribute("data-points", "343274")
    for title in page.locator(".vx-root .lm-TabBar-tabLabel").all():
        assert title.evaluate("e => e.scrollWidth <= e.clientWidth")

    voxels = int(page.locator(".vx-tile b").nth(1).inner_text().replace(",", ""))
    assert 5000 < voxels < 50_000  # the tutorial has chosen a coarser size
    with page.expect_download() as download:
        page.get_by_role("button", name="Download", exact=True).click()
    download.value.save_as(tmp_path / "coarse.ply")
    assert vx.read(tmp_path / "coarse.ply")["outlier"].shape == (voxels,)
    np.save(tmp_path / "own.npy", rng.random((234, 3)))
    page.locator(".vx-files input[type=file]").set_input_files(tmp_path / "own.npy")
    expect(page.locator(".vx-picture")).to_have_attribute("data-points", "234")
    expect(page.locator(".vx-root").get_by_role("alert")).to_have_count(0)


def test_keys_stay_in_a_widget_which_is_legible_in_the_dark_and_after_a_restart(open_in_lab):
    page = open_in_lab("dashboard.ipynb")
    command(page, "notebook:run-all-cells")
    expect(page.locator(".vx-picture")).to_have_attribute("aria-busy", "false")
    page.get_by_label("Colour by").press("x")  # which is JupyterLab's key to cut a cell
    expect(page.locator(".vx-legend")).to_contain_text("x (scan units)")
    for part in page.locator(
        ".vx-root :is(button:enabled, .noUi-handle, .vx-picture):visible"
    ).all():
        part.press("x")
    assert page.evaluate("jupyterapp.shell.currentWidget.model.cells.length") == 1
    expect(page.locator(".vx-root")).to_have_count(1)

    command(page, "apputils:change-theme", "{theme: 'JupyterLab Dark'}")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    page.get_by_role("button", name="Section").click()
    for label in ("Path", "Voxel size", "Colour by", "Cut"):
        control = page.locator(".vx-root").get_by_label(label)
        picture = Image.open(io.BytesIO(control.screenshot())).convert("L")
        inside = np.array(picture)[4:-4, 4:-25]
        assert (label, np.median(inside), inside.min() < 130) == (label, 255, True)

    command(page, "kernelmenu:restart")
    page.get_by_role("button", name="Confirm Kernel Restart").click()
    expect(page.locator(".vx-root > :visible")).to_have_count(0)
    said = page.locator(".vx-root").evaluate("root => getComputedStyle(root, '::before').content")
    assert "Run the cell again" in said
    assert page.locator(".vx-root").bounding_box()["height"] < 50


def test_a_view_grows_and_is_used_while_its_cell_still_runs(open_in_lab, served):
    page = open_in_lab("growing.ipynb")
    command(page, "notebook:run-cell-and-select-next")
    picture = page.locator(".vx-picture")
    expect(picture).to_have_attribute("data-points", "1000")
    picture.press("l")
    box = picture.bounding_box()
    for x, y in ((0.01, 0.01), (0.99, 0.01), (0.99, 0.99), (0.01, 0.99)):
        picture.click(position={"x": x * box["width"], "y": y * box["height"]})
    for key in ("Enter", "s"):
        picture.press(key)
    page.get_by_label("Cut", exact=True).select_option("across y")
    expect(page.locator(".vx-waiting")).to_have_css("opacity", "1")
    expect(page.locator(".vx-lasso")).to_be_visible()
    (served / "go on").touch()
    expect(page.locator(".vx-waiting")).to_be_hidden()
    expect(page.locator(".vx-scene > .vx-note")).to_contain_text(re.compile("y = .* holds"))
    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 1")
    command(page, "notebook:run-cell")
    expect(page.get_by_text("held: 900 (0.0, 1.0, 0.0)")).to_be_attached()
