"""Runs a tutorial as its reader would, with only the marked line changed."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
MARKED_LINE = re.compile(r"(?m)^(\w+) = .*  # or your own: .*$")


@pytest.fixture
def cells_of():
    """The code of a tutorial's cells. The marked line takes its scan from the name `own`."""

    def read(number):
        (path,) = NOTEBOOKS.glob(f"{number:02}-*.ipynb")
        cells = json.loads(path.read_text())["cells"]
        sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
        assert len(MARKED_LINE.findall("\n".join(sources))) == 1
        return [MARKED_LINE.sub(r"\1 = own", re.sub(r"(?m)^%.*", "", code)) for code in sources]

    return read


@pytest.fixture
def charts(monkeypatch):
    """The axes of every figure that has been shown, by their titles."""
    ipywidgets = pytest.importorskip("ipywidgets")
    shown = {}

    def show():
        shown.update({ax.get_title("left") or ax.get_title(): ax for ax in plt.gcf().axes})
        plt.close()

    monkeypatch.setattr(plt, "show", show)
    yield shown
    ipywidgets.Widget.close_all()


@pytest.fixture
def follow(cells_of, charts):
    """Runs all cells of a tutorial on a cloud, and returns their variables."""

    def run(number, cloud):
        names = {"own": cloud}
        for code in cells_of(number):
            exec(code, names)
        return SimpleNamespace(**names)

    return run
