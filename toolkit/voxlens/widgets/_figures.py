"""What the dashboard shows of the whole scan: its figures and its colours."""

import numpy as np

from voxlens.inspection import COUNTS, ERRORS, Analysis, Height, VoxelizedScan
from voxlens.plot import ERROR_COLORMAP, Coloring, cluster_colors, color_points, verdicts
from voxlens.widgets._numbers import number


def figures(state: VoxelizedScan, k: int) -> dict[str, str]:
    scan, attribute, stats = state.settings.scan, state.settings.attribute, state.table.stats
    error, withheld = state.restoration.overall_error(k), int(scan.withheld.sum())
    left_out = {"not finite": state.grid.dropped - withheld, "withheld": withheld}
    dropped = "".join(f", {count:,} {why}" for why, count in left_out.items() if count)
    shown = {
        f"points{dropped}": f"{len(scan.cloud):,}",
        "voxels": f"{len(state.grid):,}",
        "load factor": f"{stats.load_factor:.2f}",
        "probes a hit": f"{stats.mean_hit_probes:.2f}",
    }
    if state.restoration.has_labels:
        return shown | {f"labels restored wrongly in {attribute}": f"{error:.2%}"}
    return shown | {f"RMS error in {scan.titled(attribute)}": number(error, 3)}


def scan_colors(state: VoxelizedScan, name: str, k: int, rows: np.ndarray) -> tuple[str, Coloring]:
    """By a field of the scan, or by a measure of its voxels."""
    scan, attribute = state.settings.scan, state.settings.attribute
    if name in scan.fields:
        values, no_data = scan.fields[name], scan.no_data(name)
        return scan.titled(name), color_points(name, values, rows=rows, no_data=no_data)
    values = state.measure(name, rows, k)
    if name == ERRORS and state.restoration.has_labels:
        return f"restored {attribute}", verdicts(values)
    title = f"error in {scan.titled(attribute)}" if name == ERRORS else name
    return title, color_points(name, values, "viridis" if name == COUNTS else ERROR_COLORMAP)


def analysis_colors(analysis: Analysis, rows: np.ndarray) -> tuple[str, Coloring]:
    name, values = analysis.name, analysis.values[rows]
    if name == "outliers":
        return name, verdicts(values, ("kept", "outlier"))
    if name == "ground":
        return name, verdicts(values, ("other", "ground"), "#a6761d")
    if name == "clusters":
        return name, cluster_colors(values)
    unit = f" ({analysis.height_unit})" if isinstance(analysis, Height) else ""
    return name + unit, color_points(name, values.astype(np.float32, copy=False))
