"""What the dashboard shows of the whole scan: its figures and its colours."""

import numpy as np

from voxlens.inspection import COUNTS, ERRORS, VoxelizedScan
from voxlens.jobs import Result, number
from voxlens.plot import (
    ERROR_COLORMAP,
    ChangeMap,
    Coloring,
    change_maps,
    cluster_colors,
    color_on_scale,
    color_points,
    layer_colors,
    verdicts,
)


def figures(state: VoxelizedScan, k: int) -> dict[str, str]:
    """Return the figures above the 3-D view, by their captions."""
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
    """Colour some points by a field of the scan, or by a measure of its voxels."""
    scan, attribute = state.settings.scan, state.settings.attribute
    if change := change_maps(scan.given).get(name):
        return change.title, change.colors(rows)
    if name in scan.fields:
        values, no_data = scan.fields[name], scan.no_data(name)
        return scan.titled(name), color_points(name, values, rows=rows, no_data=no_data)
    values = state.measure(name, rows, k)
    if name == ERRORS and state.restoration.has_labels:
        return f"restored {attribute}", verdicts(values)
    title = f"error in {scan.titled(attribute)}" if name == ERRORS else name
    return title, color_on_scale(values, "viridis" if name == COUNTS else ERROR_COLORMAP)


def result_colors(result: Result, rows: np.ndarray) -> tuple[str, Coloring]:
    """Colour some points by a job's result. Return the legend's title too."""
    layer = result.layer
    if layer.is_change:
        title = f"{layer.name} ({result.unit})"
        return title, ChangeMap(title, result.values, result.outputs["significant"]).colors(rows)
    if layer.is_cluster:
        return layer.name, cluster_colors(result.values, rows)
    values = result.values[rows]
    if values.dtype == bool and values.ndim == 1:
        return layer.name, layer_colors(layer, values)
    if values.dtype.kind in "iu":
        values = values.astype(np.float64)  # counts get a scale, and not a colour for each
    title = f"{layer.name} ({result.height_unit})" if layer.is_height else layer.name
    return title, color_points(layer.name, values)
