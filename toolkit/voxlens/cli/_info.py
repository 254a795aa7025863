"""`voxlens info`: what files hold."""

import argparse
import json
import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from voxlens.cli._messages import printable
from voxlens.cli._options import add_columns, add_crs, add_inputs
from voxlens.cloud import UNKNOWN_UNIT, Bounds, axis_units, crs_name, is_finite, same_crs
from voxlens.io import read_chunks
from voxlens.runtime import counted
from voxlens.tiles import declared, progress, tile_paths

_TALLIED = {"classes": "classification", "returns": "return_number"}
_MOST_TALLIED = 256
_CLASS_NAMES = {
    **{"0": "never classified", "1": "unclassified", "2": "ground", "3": "low vegetation"},
    **{"4": "medium vegetation", "5": "high vegetation", "6": "building", "7": "low noise"},
    **{"9": "water", "17": "bridge deck", "18": "high noise"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser, "FILE")
    parser.add_argument("--json", action="store_true", help="print a list, with an object a file")
    add_columns(parser)
    add_crs(parser)


def run(args: argparse.Namespace) -> int:
    paths, reports = tile_paths(args.inputs), []
    with progress("", None, "points") as bar:
        for number, path in enumerate(paths):
            bar.set_description(f"file {number + 1} of {len(paths)}", refresh=False)
            reports.append(_report(path, args.columns, args.crs, bar.update))
            if not args.json:
                separator = "\n" if number > 0 else ""
                bar.write(separator + _as_text(reports[-1]))
    if args.json:
        print(json.dumps(reports, allow_nan=False))
    elif len(reports) > 1:
        print(f"\n{_as_text(_together(reports))}")
    return 0


def _report(
    path: Path, columns: Any, crs: str | None, advance: Callable[[int], Any]
) -> dict[str, Any]:
    count, finite, boxes, heights = 0, 0, [], []
    tallies = {key: Counter[str]() for key in _TALLIED}
    for chunk in read_chunks(path, columns=columns):
        is_known = is_finite(chunk.points)
        count, finite = count + len(chunk), finite + int(is_known.sum())
        boxes.append(box := Bounds.of(chunk.points, is_known))
        if box and chunk.points.shape[1] == 3:
            z = chunk.points[:, 2][is_known]
            heights += [float(z.min()), float(z.max())]
        for key, name in _TALLIED.items():
            if name in chunk and len(tallies[key]) <= _MOST_TALLIED:
                values, counts = np.unique(chunk[name], return_counts=True)
                labels = (str(value).removesuffix(".0") for value in values.tolist())
                tallies[key].update(dict(zip(labels, counts.tolist(), strict=True)))
        advance(len(chunk))
    chunk = declared(chunk, crs)
    box, (across, _, up) = Bounds.around(boxes), axis_units(chunk)
    return {
        "path": str(path),
        "count": count,
        "finite": finite,
        "bounds": box,
        "z_range": [min(heights), max(heights)] if heights else None,
        "crs": chunk.crs,
        "units": [None if unit == UNKNOWN_UNIT else unit for unit in (across, up)],
        "density": _density(finite, box),
        **{key: _in_order(tally) for key, tally in tallies.items()},
        "attributes": {
            n: f"{v.dtype}{list(v.shape[1:]) or ''}" for n, v in chunk.attributes.items()
        },
    }


def _density(points: int, box: Bounds | None) -> float | None:
    return points / box.area if box and box.area and math.isfinite(points / box.area) else None


def _in_order(tally: Counter[str]) -> dict[str, int]:
    """Sorted by number. It is empty if there are too many values for them to be classes."""
    labels = sorted(tally, key=lambda label: (len(label), label))
    return {label: tally[label] for label in labels} if len(tally) <= _MOST_TALLIED else {}


def _together(reports: list[dict[str, Any]]) -> dict[str, Any]:
    def summed(key: str) -> dict[str, int]:
        return _in_order(sum((Counter(report[key]) for report in reports), Counter()))

    total: dict[str, Any] = {
        "path": counted(len(reports), "file"),
        **{key: summed(key) for key in _TALLIED},
    }
    total |= {key: sum(report[key] for report in reports) for key in ("count", "finite")}
    if not all(same_crs(reports[0]["crs"], report["crs"]) for report in reports):
        return total | {"crs": "differs between the files"}
    box = Bounds.around(report["bounds"] for report in reports)
    heights = [z for report in reports for z in report["z_range"] or ()]
    total |= {"bounds": box, "z_range": heights and [min(heights), max(heights)]}
    return (
        total
        | {key: reports[0][key] for key in ("crs", "units")}
        | {"density": _density(total["finite"], box)}
    )


def _as_text(report: dict[str, Any]) -> str:
    count, lost = report["count"], report["count"] - report["finite"]
    box, (across, up) = report.get("bounds"), report.get("units", (None, None))
    area = f"{across}²" if across else "square unit"
    spans = {"x": box and box[::2], "y": box and box[1::2], "z": report.get("z_range")}
    rows = {
        "points": f"{count:,}" + (f" ({lost:,} not finite)" if lost else ""),
        **{axis: f"{span[0]:.10g} to {span[1]:.10g}" for axis, span in spans.items() if span},
        "CRS": crs_name(report["crs"]) if report["crs"] else "none",
        "units": across and (across if across == up else f"{across}, and z in {up or 'unknown'}"),
        "density": report.get("density")
        and f"{report['density']:.3g} points per {area}, over the bounds",
        "classes": "; ".join(
            f"{label} {_CLASS_NAMES.get(label, '')}".strip() + f": {number:,}"
            for label, number in report["classes"].items()
        ),
        "returns": "; ".join(f"{label}: {n:,}" for label, n in report["returns"].items()),
        "attributes": ", ".join(report.get("attributes", ())),
    }
    lines = [report["path"], *(f"  {label:<12}{text}" for label, text in rows.items() if text)]
    return "\n".join(map(printable, lines))
