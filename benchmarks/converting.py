"""convert_tiles against laspy's chunked reader and writer, and PDAL if it is on the PATH."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import laspy
import numpy as np
import pyproj

import voxlens as vx
from benchmarks.harness import DATA, Peer, compare, report
from benchmarks.scans import forest

COPIES = 7  # a side, of topography.laz
CHUNK = 1_000_000
TARGET, SCALE, OFFSETS = "EPSG:2960", 0.00025, (0, 5_000_000, 0)
TILE_SIZE = 250


def run(device: str | None) -> None:
    if not (DATA / "topography.laz").exists():
        return report("convert", "skipped: topography.laz is needed")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        las, laz = folder / "in.las", folder / "in.laz"
        vx.write(las, cloud := forest(COPIES))
        vx.write(laz, cloud)
        reproject = {"type": "filters.reprojection", "out_srs": TARGET}
        lattice = {f"scale_{axis}": SCALE for axis in "xyz"}
        lattice |= {f"offset_{axis}": offset for axis, offset in zip("xyz", OFFSETS, strict=True)}
        jobs = {
            "LAS to LAZ": (las, {}, laspy_copy, pdal_pipeline),
            "LAZ to LAZ, reprojected": (
                laz,
                {"to_crs": TARGET},
                laspy_reproject,
                partial(pdal_pipeline, filters=[reproject], **lattice),
            ),
            f"LAZ to tiles of {TILE_SIZE} m": (
                laz,
                {"tile_size": TILE_SIZE},
                laspy_tile,
                pdal_tile,
            ),
        }
        for work, (source, options, with_laspy, with_pdal) in jobs.items():
            peers = {"laspy": with_laspy}
            if shutil.which("pdal"):
                peers["PDAL"] = with_pdal
            compare(
                f"{work}, {len(cloud):,} points",
                in_new_folder(partial(ours, **options), source, folder / "voxlens"),
                {
                    peer: Peer(in_new_folder(convert, source, folder / peer), same_files)
                    for peer, convert in peers.items()
                },
                rounds=3,
                clock=processor_time,
            )


def processor_time() -> float:
    """Counts all threads and PDAL's process, and leaves out waiting for the disk."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def in_new_folder(
    convert: Callable[[Path, Path], None], source: Path, out: Path
) -> Callable[[], Path]:
    def call() -> Path:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        convert(source, out)
        return out

    return call


def same_files(ours: Path, theirs: Path) -> bool:
    """Whether each file has a partner with the same points, in the same order."""
    folders = [map(vx.read, folder.glob("*.laz")) for folder in (ours, theirs)]
    first, second = (
        sorted(f, key=lambda cloud: cloud.points[0].round(1).tolist()) for f in folders
    )
    return len(first) == len(second) and all(
        len(one) == len(other)
        and np.allclose(one.points, other.points, rtol=0, atol=1.01 * SCALE)
        and all(np.array_equal(values, other[name]) for name, values in one.attributes.items())
        for one, other in zip(first, second, strict=True)
    )


def ours(source: Path, out: Path, **options: object) -> None:
    vx.convert_tiles(source, out if "tile_size" in options else out / "out.laz", **options)


def laspy_copy(source: Path, out: Path) -> None:
    with laspy.open(source) as reader, laspy.open(out / "out.laz", "w", header=reader.header) as to:
        for points in reader.chunk_iterator(CHUNK):
            to.write_points(points)


def laspy_reproject(source: Path, out: Path) -> None:
    with laspy.open(source) as reader:
        header = laspy.LasHeader(point_format=reader.header.point_format)
        header.scales, header.offsets = np.full(3, SCALE), np.array(OFFSETS, float)
        header.add_crs(pyproj.CRS(TARGET))
        transformer = pyproj.Transformer.from_crs(reader.header.parse_crs(), TARGET, always_xy=True)
        with laspy.open(out / "out.laz", "w", header=header) as writer:
            for points in reader.chunk_iterator(CHUNK):
                x, y = transformer.transform(np.asarray(points.x), np.asarray(points.y))
                z = np.asarray(points.z)
                points.scales, points.offsets = header.scales, header.offsets
                points.x, points.y, points.z = x, y, z
                writer.write_points(points)


def laspy_tile(source: Path, out: Path) -> None:
    """With a file open for each tile, which is quick, but limits their number."""
    with laspy.open(source) as reader, ExitStack() as stack:
        writers = {}
        for points in reader.chunk_iterator(CHUNK):
            keys = np.asarray(points.x) // TILE_SIZE * 1e6 + np.asarray(points.y) // TILE_SIZE
            order = np.argsort(keys, kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
                if (key := int(keys[rows[0]])) not in writers:
                    opened = laspy.open(out / f"{key}.laz", "w", header=reader.header)
                    writers[key] = stack.enter_context(opened)
                writers[key].write_points(points[rows])


def pdal_pipeline(source: Path, out: Path, filters: tuple = (), **options: float) -> None:
    writer = {"type": "writers.las", "filename": str(out / "out.laz"), "forward": "all", **options}
    stages = json.dumps([str(source), *filters, writer])
    subprocess.run(["pdal", "pipeline", "--stdin", "--stream"], input=stages, text=True, check=True)


def pdal_tile(source: Path, out: Path) -> None:
    grid = f"--length={TILE_SIZE}", "--origin_x=0", "--origin_y=0"
    lattice = [f"--writers.las.scale_{axis}={SCALE}" for axis in "xyz"]
    lattice += [f"--writers.las.offset_{a}={o}" for a, o in zip("xyz", OFFSETS, strict=True)]
    layout = "--writers.las.minor_version=2", "--writers.las.dataformat_id=1"
    subprocess.run(["pdal", "tile", source, out / "#.laz", *grid, *lattice, *layout], check=True)
