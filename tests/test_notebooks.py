"""nbval must notice a wrong result, and a tutorial must bear what it suggests to its reader."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
SCANS = [
    *("lone_star.laz", "autzen_trim.laz", "nebraska_1_4.las", "extrabytes.las", "topography.laz"),
    *("sweep_source.ply", "sweep_target.pcd", "room_scan1.pcd", "office1.pcd", "table_mug.pcd"),
    *("autzen_utm.pcd", "autzen.pts", "autzen_bmx.txt", "extra_fields.ply"),
]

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


def code_cells(number):
    cells = json.loads(NOTEBOOKS[number - 1].read_text())["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    return [re.sub(r"(?m)^%.*", "", source) for source in sources]


@pytest.mark.parametrize("name", SCANS)
def test_the_first_tutorial_runs_on_a_real_scan_by_changing_one_line(name, scan_path, monkeypatch):
    monkeypatch.setattr(plt, "show", plt.close)
    line = f"vx.read({str(scan_path(name))!r})"
    code, changes = re.subn(r"vx\.sample_scan\(\)", lambda _: line, "\n".join(code_cells(1)))
    exec(code, names := {})
    assert changes == 1
    assert len(names["saved"]) == len(names["grid"]) > 0
    assert abs(names["errors"]["interpolate"]).max() < 3 * names["size"]


@pytest.mark.parametrize("name", ["nebraska_1_4.las", "extra_fields.ply"])
def test_the_dashboards_tutorial_goes_on_after_its_widget_is_used(name, scan_path, capsys):
    ipywidgets = pytest.importorskip("ipywidgets")
    first, *later = code_cells(7)
    exec(first.replace("vx.sample_scan()", "vx.sample_scan()[::50]"), names := {})
    dashboard = names["dashboard"]
    for cell in later + later[:1]:  # the last finds the observer in place
        dashboard.show(scan_path(name), 3)
        dashboard.neighbors.k, dashboard.hash_name = 5, "spatial"
        exec(cell, names)
    assert "outlier" in capsys.readouterr().out
    assert names["grids"][-1] == repr(dashboard.grid)
    ipywidgets.Widget.close_all()
