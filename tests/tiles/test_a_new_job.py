"""A function and one definition make a job appear in `annotate`, on Dask and in the dashboard."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import voxlens as vx
from landscapes import in_order, village, write_tiles
from survey_cases import loopback_cluster, tiles_in
from voxlens.cli import main
from voxlens.jobs import JOBS
from widget_user import control, downloaded, enter, words

MANUAL = Path(__file__).parents[2] / "docs" / "architecture.md"


@pytest.fixture
def relief(monkeypatch):
    """Defines the job of "Adding a job" by running that example, and returns its function."""
    section = MANUAL.read_text(encoding="utf-8").partition("## Adding a job")[2]
    example = {"__name__": "example"}
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], example)
    monkeypatch.setitem(JOBS, "relief", example["RELIEF"])
    return example["relief"]


@pytest.fixture
def tiles(rng, tmp_path):
    return write_tiles(village(rng, 60, 1), tmp_path / "in")


def annotated(tiles, out, *options):
    assert main(["annotate", *map(str, tiles), "-o", str(out), "--with=relief", *options]) == 0
    return in_order(tiles_in(out))["Relief"]


def test_in_annotate(relief, tiles, tmp_path, capsys):
    whole = in_order(tiles)
    np.testing.assert_array_equal(annotated(tiles, tmp_path / "a"), relief(whole))
    wider = annotated(tiles, tmp_path / "b", "--relief-k=40")
    np.testing.assert_array_equal(wider, relief(whole, 40))
    assert (annotated(tiles, tmp_path / "seams", "--buffer=0") != relief(whole)).any()

    assert main(["annotate", "--help"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "relief (the range of z" in shown and re.search(
        r"--relief-k K .*?\(default: 12\)", shown
    )
    assert main(["annotate", "a.laz", "-o", "out", "--with=relief", "--relief-k=0"]) == 2


def test_on_dask(relief, tiles, tmp_path):
    """The workers have never heard of the job."""
    pytest.importorskip("distributed")
    with loopback_cluster() as cluster:
        there = f"--scheduler={cluster.scheduler_address}"
        values = annotated(tiles, tmp_path / "out", "--relief-k=40", there)
    np.testing.assert_array_equal(values, relief(in_order(tiles), 40))


def test_in_the_dashboard(relief, tiles, tmp_path):
    whole = in_order(tiles)
    dashboard = vx.explore(whole, 2)
    control(dashboard, "Relief").click()
    np.testing.assert_array_equal(dashboard.analysis.values, relief(whole))
    enter(dashboard, "Points around", 40)
    dashboard.neighbors.query = 7
    assert words(dashboard.analysis).startswith("Point 7 has relief = ")
    saved = downloaded(dashboard, "all points", "npz", tmp_path)
    np.testing.assert_array_equal(saved["Relief"], relief(whole, 40))


def test_a_shared_name_with_another_default_is_refused(relief, tiles, tmp_path, monkeypatch):
    """The name has one box, so the dashboard would run one job with the other's default."""
    [parameter] = JOBS["relief"].parameters
    clashing = replace(JOBS["relief"], parameters=(replace(parameter, name="k"),))
    monkeypatch.setitem(JOBS, "relief", clashing)
    with pytest.raises(ValueError, match="normals and relief both have a parameter k"):
        vx.annotate_tiles(tiles, tmp_path / "out", "relief")
    with pytest.raises(ValueError, match="normals and relief both have a parameter k"):
        vx.explore(tiles[0])
