"""The tutorial's Point Transformer and U-Net, also where there is a GPU but no Jupyter."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import voxlens as vx
from torch_cases import PLACE, torch
from voxlens.compat import pointops, spconv

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


@pytest.mark.parametrize("network", ["PointTransformer", "SparseUNet"])
def test_it_learns_and_a_second_run_repeats_the_first(network, scan_points, rng, monkeypatch):
    monkeypatch.setitem(sys.modules, "pointops", pointops)
    monkeypatch.setitem(sys.modules, "spconv", SimpleNamespace(pytorch=spconv))
    monkeypatch.setitem(sys.modules, "spconv.pytorch", spconv)
    (path,) = NOTEBOOKS.glob("*-training-on-ragged-batches.ipynb")
    names = {"torch": torch, "vx": vx}
    for cell in json.loads(path.read_text())["cells"]:
        if "network" in cell["metadata"].get("tags", ()):
            exec("".join(cell["source"]), names)
    scan, splits = scan_points("lone_star.laz"), torch.tensor([0, 700, 900, 1400], device=PLACE)
    points = (scan[rng.choice(len(scan), 1400)] - scan.mean(axis=0)) / scan.std(axis=0).max()
    xyz = torch.tensor(points, dtype=torch.float32, device=PLACE)
    low = torch.tensor(points[:, 2] < np.median(points[:, 2]), device=PLACE).float()
    first, second = (names["train"](names[network], xyz, splits, low, 15) for _ in "12")
    assert first[1][-1] < 0.5 * first[1][0]
    assert first[1] == second[1]
