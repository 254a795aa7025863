"""`voxlens inspect`: the main job without a browser."""

import argparse
import json
import math
from typing import Any

import numpy as np

import voxlens as vx
from voxlens.cli._messages import printable
from voxlens.cli._options import add_crs, add_device, add_scan, path_ending_in
from voxlens.cloud import check_units
from voxlens.inspection import choose_voxel_size, interpolation_errors, root_mean_square
from voxlens.io import replacing
from voxlens.runtime import choose_device

_FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scan(parser, size_for_each_axis=True)
    add_crs(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--figure",
        type=path_ending_in(_FIGURE_SUFFIXES),
        metavar="OUT.png",
        help="draw the scan, the probe histogram and the interpolation error",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a figure that exists")
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    device = choose_device(args.device)
    if args.figure and args.figure.exists() and not args.overwrite:
        raise FileExistsError(f"{args.figure} exists; pass --overwrite to replace it")
    cloud = vx.read(args.file, columns=args.columns) if args.file else vx.sample_scan()
    cloud.crs = args.crs or cloud.crs
    check_units(cloud, np.atleast_1d(args.voxel_size or 1).tolist())
    voxel_size = args.voxel_size or choose_voxel_size(cloud, device)
    grid = vx.voxelize(cloud, voxel_size, device=device)
    stats = grid.table.stats()
    report = {
        "points": len(cloud),
        "dropped": grid.dropped,
        "voxels": len(grid),
        "voxel_size": voxel_size,
        "device": str(device),
        "load_factor": stats.load_factor,
        "mean_hit_probes": stats.mean_hit_probes,
        "interpolation_rmse": _rmse(grid, cloud.points),
    }
    title = printable(args.file.name) if args.file else "sample scan"
    if args.figure:
        figure = vx.plot.overview(cloud, grid, title=title)
        with replacing(args.figure, overwrite=args.overwrite) as stream:
            figure.savefig(stream, format=args.figure.suffix[1:].lower())
    print(json.dumps(report, allow_nan=False) if args.json else _as_text(title, report, stats))
    return 0


def _rmse(grid: vx.VoxelGrid, points: np.ndarray) -> float | None:
    """Returns None in place of NaN, which JSON cannot hold."""
    if not len(grid) or points.shape[1] < 3:
        return None
    rmse = root_mean_square(interpolation_errors(grid, points))
    return rmse if math.isfinite(rmse) else None


def _as_text(title: str, report: dict[str, Any], stats: vx.HashStats) -> str:
    points, dropped, voxels = report["points"], report["dropped"], report["voxels"]
    rmse = report["interpolation_rmse"]
    rows = {
        "scan": title,
        "device": report["device"],
        "points": f"{points:,}" + (f" ({dropped:,} not finite, left out)" if dropped else ""),
        "voxel size": ", ".join(f"{size:g}" for size in np.atleast_1d(report["voxel_size"])),
        "voxels": f"{voxels:,}"
        + (f" ({(points - dropped) / voxels:,.1f} points each)" if voxels else ""),
        "load factor": f"{stats.load_factor:.3f}",
        "probes to find a key": f"{stats.mean_hit_probes:.3f}"
        + (f" (an ideal hash: {stats.expected_hit_probes:.3f})" if voxels else ""),
        "interpolation RMSE": "none" if rmse is None else f"{rmse:.4g} in z",
    }
    return "\n".join(f"{label:<22}{value}" for label, value in rows.items())
