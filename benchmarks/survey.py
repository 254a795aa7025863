"""Heights beside startinpy, and survey jobs from a LAS file beside `pdal`, if it is on the PATH."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import startinpy

import voxlens as vx
from benchmarks.harness import DATA, Call, Peer, compare, median_seconds, report
from benchmarks.scans import forest
from tests.landscapes import isprs_samples, kappa


def run(device: str | None) -> None:
    cloud = forest(6)
    linear_heights(cloud, device)
    if not shutil.which("pdal"):
        return report("survey", "skipped: pdal is not on the PATH (conda-forge has it)")
    with tempfile.TemporaryDirectory() as folder:
        vx.write(path := Path(folder) / "survey.las", cloud)
        for work in (accuracy, ground, height, surface):
            work(path, device)


def linear_heights(cloud: vx.PointCloud, device: str | None) -> None:
    points, is_ground = cloud.points, cloud["classification"] == 2

    def theirs() -> np.ndarray:
        triangulation = startinpy.DT()
        triangulation.insert(points[is_ground])
        return points[:, 2] - triangulation.interpolate({"method": "TIN"}, points[:, :2])

    def agrees(ours: np.ndarray, theirs: np.ndarray) -> bool:
        # Mirroring puts four points on a circle along each fold, and either diagonal is right.
        return bool(np.mean(np.abs(ours - theirs) < 1e-6) > 0.98)

    compare(
        "linear heights above class 2",
        lambda: vx.height_above_ground(cloud, is_ground, device=device),
        {"startinpy": Peer(theirs, agrees)},
        rounds=5,
    )


def pdal(*stages: Any) -> None:
    pipeline = json.dumps(stages, default=str)
    subprocess.run(["pdal", "pipeline", "--stdin"], input=pipeline, text=True, check=True)


def filtered(path: Path, stage: dict[str, Any]) -> vx.PointCloud:
    """Returns PDAL's result for one stage. The timed runs skip writing this file."""
    out = path.with_name("pdal.las")
    pdal(
        path, stage, {"type": "writers.las", "filename": out, "forward": "all", "extra_dims": "all"}
    )
    return vx.read(out)


def race(work: str, theirs: Call, rounds: int = 3, **ours: Call) -> None:
    seconds = median_seconds({"PDAL": theirs, **ours}, rounds)
    peer = seconds.pop("PDAL")
    for name, own in seconds.items():
        report(f"{work}, {name}", f"{own * 1e3:.4g} ms | PDAL {peer:.3g} s ({peer / own:.2f}x)")


def accuracy(path: Path, device: str | None) -> None:
    scores = []
    for name, points, truth in isprs_samples(DATA / "isprs"):
        vx.write(sample := path.with_name("sample.las"), points)
        theirs = filtered(sample, {"type": "filters.smrf"})["classification"] == 2
        scores.append([kappa(vx.ground(points, device=device), truth), kappa(theirs, truth)])
        report(f"kappa, {name}", "{:.1f} | PDAL {:.1f}".format(*scores[-1]))
    report("kappa, mean", "{:.1f} | PDAL {:.1f}".format(*np.mean(scores, axis=0)))


def ground(path: Path, device: str | None) -> None:
    def ours() -> np.ndarray:
        return vx.ground(vx.read(path), device=device)

    stage = {"type": "filters.smrf"}
    # voxlens and PDAL use different methods, which disagree on low plants.
    alike = np.mean(ours() == (filtered(path, stage)["classification"] == 2))
    report("ground: points on which the two agree", f"{alike:.1%}")
    if alike < 0.9:
        raise AssertionError("ground: PDAL gave another answer")
    race("ground", lambda: pdal(path, stage, {"type": "writers.null"}), Python=ours)


def height(path: Path, device: str | None) -> None:
    def ours() -> np.ndarray:
        cloud = vx.read(path)
        return vx.height_above_ground(cloud, cloud["classification"] == 2, k=10, device=device)

    stage = {"type": "filters.hag_nn", "count": 10, "allow_extrapolation": True}
    if np.mean(np.abs(ours() - filtered(path, stage)["HeightAboveGround"]) < 1e-4) < 0.999:
        raise AssertionError("height: PDAL gave another answer")
    race("heights, k = 10", lambda: pdal(path, stage, {"type": "writers.null"}), Python=ours)


def surface(path: Path, device: str | None) -> None:
    files = [path.with_name(f"{name}.tif") for name in ("python", "command", "pdal")]
    raster = vx.rasterize(vx.read(path), 1, device=device)
    writer = {"type": "writers.gdal", "filename": files[2], "resolution": 1, "binmode": True}
    writer |= {"output_type": "max", "origin_x": raster.bounds[0], "origin_y": raster.bounds[1]}
    writer |= dict(zip(("height", "width"), raster.values.shape, strict=True))
    command = [sys.executable, "-m", "voxlens", "raster", path, "-o", files[1], "--overwrite"]
    command += ["--resolution=1", "--of=surface", "--raw"]
    if device:
        command += ["--device", device]
    race(
        "highest point a metre",
        lambda: pdal(path, writer),
        rounds=7,
        Python=lambda: vx.rasterize(vx.read(path), 1, device=device).write(files[0]),
        command=lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL),
    )
    for name in files:
        with rasterio.open(name) as file:
            np.testing.assert_allclose(file.read(1, masked=True).filled(np.nan), raster.values)
