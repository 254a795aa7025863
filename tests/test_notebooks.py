"""nbval must notice a wrong result, and a saved tutorial must be fit to read."""

import base64
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))

# Losing the third neighbour breaks none of the first tutorial's assertions. Only its stored
# outputs can show it.
WRONG_INTERPOLATION = """
import voxlens

right = voxlens.VoxelGrid.interpolate
voxlens.VoxelGrid.interpolate = lambda grid, values: right(grid, values, k=2)
"""


def test_a_wrong_kernel_result_fails_nbval(tmp_path):
    pytest.importorskip("nbval")
    startup = tmp_path / "profile_default" / "startup"
    startup.mkdir(parents=True)
    (startup / "fault.py").write_text(WRONG_INTERPOLATION)
    options = ["--disable-plugin-autoload", "-p", "nbval", "--nbval", "--nbval-current-env"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options, NOTEBOOKS[0]],
        env=os.environ | {"IPYTHONDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "1 failed" in result.stdout
    assert "Cell outputs differ" in result.stdout
    assert "restores the height" in result.stdout


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_tutorial_is_small_and_has_outputs_to_compare(path):
    assert path.stat().st_size < 500_000
    cells = [cell for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]
    assert all(cell["execution_count"] for cell in cells)  # nbval compares no cell that never ran
    kinds = {output["output_type"] for cell in cells for output in cell["outputs"]}
    assert "stream" in kinds
    assert "error" not in kinds


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_links_and_pictures_work_where_jupyter_serves_the_notebooks_alone(path):
    for cell in json.loads(path.read_text())["cells"]:
        served = [other.name for other in NOTEBOOKS]
        served += [f"attachment:{name}" for name in cell.get("attachments", ())]
        if cell["cell_type"] == "markdown":
            assert set(re.findall(r"\]\((?!https?:)([^)#]+)", "".join(cell["source"]))) <= set(
                served
            )


def stored_displays(path):
    cells = json.loads(path.read_text())["cells"]
    return [output.get("data", {}) for cell in cells for output in cell.get("outputs", ())]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_figures_are_large_enough_to_read(path):
    kinds = "image/png", "image/jpeg"
    figures = [data[kind] for data in stored_displays(path) for kind in kinds if kind in data]
    assert figures
    for figure in figures:
        width, height = Image.open(io.BytesIO(base64.b64decode("".join(figure)))).size
        assert width >= 700 and height >= 300


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_no_widget_is_stored(path):
    """Without a kernel, Jupyter would show an error in its place."""
    assert "application/vnd.jupyter.widget" not in path.read_text()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_nbval_compares_no_picture_within_html(path):
    """Its bytes depend on the device, and on the version of the encoder."""
    for cell in json.loads(path.read_text())["cells"]:
        if "data:image" in json.dumps(cell.get("outputs")):
            assert "nbval-ignore-output" in cell["metadata"].get("tags", ())
