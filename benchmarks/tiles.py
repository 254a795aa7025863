"""What buffers cost: on small dense tiles, on tiles with strays, and between two surveys."""

import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import voxlens as vx
from benchmarks.harness import Call, median_seconds, report
from benchmarks.scans import forest
from tests.landscapes import in_order, write_strips, write_tiles


def run(device: str | None) -> None:
    for work in (dense_tiles, strays, comparing):
        with tempfile.TemporaryDirectory() as folder:
            work(Path(folder), device)


def peak_megabytes(call: Call) -> float:
    """Of NumPy's arrays."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return peak


def dense_cloud() -> vx.PointCloud:
    """75 m square, at 1,000 points a square metre."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 75, (2, 5_625_000))
    z = np.sin(x / 5) + np.cos(y / 7) + rng.normal(0, 0.005, len(x))
    return vx.PointCloud(np.column_stack([x, y, z]), {"serial": np.arange(len(x), dtype=np.int32)})


def write_tiles_with_strays(cloud: vx.PointCloud, folder: Path) -> tuple[list[Path], list[Path]]:
    """81 tiles, and the same with one more point in each, at (0, 0, 0)."""
    cloud["serial"], cloud.metadata["scales"] = np.arange(len(cloud), dtype=np.int32), [0.01] * 3
    clean = write_tiles(cloud, folder / "clean", across=9)
    (folder / "strays").mkdir()
    for number, path in enumerate(clean):
        tile = vx.read(path)
        tile = tile[[*range(len(tile)), 0]]
        tile.points[-1], tile["serial"][-1] = 0, len(cloud) + number
        vx.write(folder / "strays" / path.name, tile)
    return clean, [folder / "strays" / path.name for path in clean]


def dense_tiles(folder: Path, device: str | None) -> None:
    tiles = write_tiles(dense_cloud(), folder / "in")

    def normals(buffer: float | None) -> Call:
        out = folder / f"buffer {buffer}"
        return lambda: vx.annotate_tiles(
            tiles, out, "normals", buffer=buffer, overwrite=True, device=device
        )

    calls = {"default": normals(None), "none": normals(0)}
    expected = vx.normals(in_order(tiles), device=device)
    np.testing.assert_allclose(in_order(calls["default"]().paths)["normals"], expected, atol=1e-6)
    seconds = median_seconds(calls, 3)
    peaks = {name: peak_megabytes(call) for name, call in calls.items()}
    report(
        "normals, 9 tiles of 25 m, 1,000 points a m²",
        f"{seconds['default']:.2f} s and {peaks['default']:.0f} MB of arrays | with no buffer "
        f"{seconds['none']:.2f} s and {peaks['none']:.0f} MB",
    )


def strays(folder: Path, device: str | None) -> None:
    clean, with_strays = write_tiles_with_strays(forest(6), folder)
    for steps in ("normals", "outliers,ground,height"):

        def annotate(tiles: list[Path], steps: str = steps) -> Call:
            out = folder / f"{tiles[0].parent.name} out"
            return lambda: vx.annotate_tiles(tiles, out, steps, overwrite=True, device=device)

        calls = {"strays": annotate(with_strays), "clean": annotate(clean)}
        ours, expected = (in_order(call().paths) for call in calls.values())
        for name, values in expected.attributes.items():
            np.testing.assert_allclose(ours[name][: len(expected)], values, atol=1e-6)
        seconds = median_seconds(calls, 3)
        report(
            f"{steps}, 81 tiles that each have a stray",
            f"{seconds['strays']:.2f} s | without strays {seconds['clean']:.2f} s "
            f"({seconds['strays'] / seconds['clean']:.2f} times as long)",
        )


def comparing(folder: Path, device: str | None) -> None:
    """Four times the area in four times the files, so that the files' size stays the same."""
    for across, copies in ((3, 4), (6, 8)):
        (surveys := folder / str(across)).mkdir()
        before = forest(copies)
        before["serial"] = np.arange(len(before), dtype=np.int32)
        after = before[np.random.default_rng(0).permutation(len(before))]
        after.points += (0.3, 0.2, 0.1)
        tiles = write_tiles(before, surveys / "before", across)
        tilings = {
            "tiles against other tiles": (tiles, write_tiles(after, surveys / "after", across + 1)),
            "tiles against one shuffled file": (tiles, write_tiles(after, surveys / "one", 1)),
            "strips against crossing strips": (
                write_strips(before, surveys / "strips", across**2),
                write_strips(after, surveys / "crossing", across**2, -1),
            ),
        }
        expected = vx.m3c2(in_order(tiles), in_order([surveys / "one/0.laz"]), 3, device=device)
        for name, paths in tilings.items():
            out = surveys / name
            call = partial(vx.compare_tiles, *paths, out, 3, overwrite=True, device=device)
            peak = peak_megabytes(call)
            distances = in_order(out.glob("*.laz"))["distance"]
            np.testing.assert_allclose(distances, expected["distance"], atol=1e-6)
            seconds = median_seconds({name: call}, 1, clock=time.process_time)[name]
            report(
                f"compare, {len(before) / 1e6:.1f} million points, {name}",
                f"{seconds:.1f} s of processor time and {peak:.0f} MB of arrays",
            )
