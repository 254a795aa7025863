"""The tutorials are tests only if nbval notices a wrong result."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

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
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", NOTEBOOKS[0]],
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
