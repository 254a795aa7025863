"""Reading each format, against the libraries that can produce the same arrays."""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import reading_peers as peers
from benchmarks.harness import DATA, Peer, compare, report
from benchmarks.reading_peers import Arrays
from voxlens.cloud import PointCloud
from voxlens.io import read, sample_scan, write

Readers = dict[str, Callable[[Path], Arrays]]

# This runs in a new process, so that nothing but the read raises the peak. A small file is read
# first, to load the libraries.
MEASURE_PEAK = """
import re, sys
from pathlib import Path
from voxlens.io import read

def kilobytes(field):
    return int(re.search(field + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

read(sys.argv[2])
Path("/proc/self/clear_refs").write_text("5")
before = kilobytes("VmRSS")
cloud = read(sys.argv[1])
own = cloud.points.nbytes + sum(values.nbytes for values in cloud.attributes.values())
print(1024 * (kilobytes("VmHWM") - before) / own)
"""


def run(device: str | None) -> None:
    """Reading happens on the host, whatever the device."""
    scan = read(DATA / "lone_star.laz") if (DATA / "lone_star.laz").exists() else sample_scan()
    with tempfile.TemporaryDirectory() as folder:
        large, small = Path(folder, "large"), Path(folder, "small")
        cases = zip(_files(scan, large), _files(scan[:50], small), strict=True)
        for (label, path, readers), (_, warm_up, _) in cases:
            compare(
                f"read {label}, {len(scan):,} points",
                partial(_arrays, path),
                {name: Peer(partial(reader, path), _same) for name, reader in readers.items()},
                rounds=5,
            )
            if sys.platform == "linux":
                command = [sys.executable, "-c", MEASURE_PEAK, path, warm_up]
                peak = float(subprocess.check_output(command))
                report(f"read {label}, peak memory", f"{peak:.2f}x the cloud's")


def _files(scan: PointCloud, folder: Path) -> Iterator[tuple[str, Path, Readers]]:
    """LAS gets the whole scan; the other formats get what they usually hold."""
    folder.mkdir()
    random = np.random.default_rng(0)
    intensity = random.integers(0, 4096, len(scan)).astype(np.float32)
    colors = random.integers(0, 256, (len(scan), 3), np.uint8)
    local = (scan.points - scan.points.min(axis=0)).astype(np.float32)
    cloud = PointCloud(local, {"intensity": intensity, "colors": colors})

    def written(name: str, content: PointCloud) -> Path:
        with warnings.catch_warnings(action="ignore"):
            write(folder / name, content)
        return folder / name

    def text(name: str, header: str, row: str, *columns: np.ndarray) -> Path:
        rows = (row % tuple(values) for values in np.column_stack(columns).tolist())
        (folder / name).write_text(header + "\n".join(rows) + "\n")
        return folder / name

    yield "LAS", written("scan.las", scan), {"laspy": peers.laspy_read}
    yield "LAZ", written("scan.laz", scan), {"laspy": peers.laspy_read}
    ply = written("scan.ply", cloud)
    yield "PLY", ply, {"NumPy": peers.numpy_ply, "Open3D": peers.open3d_read}
    pcd_readers: Readers = {"pypcd4": peers.pypcd4_read, "Open3D": peers.open3d_read}
    pcd = written("scan.pcd", cloud)
    yield "PCD", pcd, pcd_readers
    yield "compressed PCD", peers.compress_pcd(pcd, folder / "compressed.pcd"), pcd_readers

    header = ply.read_bytes().split(b"end_header")[0].decode() + "end_header\n"
    header = header.replace("binary_little_endian", "ascii")
    row = "%.3f %.3f %.3f %d %d %d %d"
    yield (
        "ASCII PLY",
        text("ascii.ply", header, row, local, intensity, colors),
        peers.text_readers(" ", header.count("\n"), np.float32, np.float32)
        | {"Open3D": peers.open3d_read},
    )
    columns = scan.points, intensity, colors
    path = text("scan.csv", "x,y,z,intensity,red,green,blue\n", row.replace(" ", ","), *columns)
    yield "CSV", path, peers.text_readers(",", 1, np.float64, np.int64)
    path = text("scan.pts", f"{len(scan)}\n", row, *columns)
    yield "PTS", path, peers.text_readers(" ", 1, np.float64, np.int64)
    path = text("scan.xyz", "", "%.3f %.3f %.3f", scan.points)
    yield "XYZ", path, peers.text_readers(" ", 0, np.float64, None)

    np.save(folder / "scan.npy", scan.points)
    yield "NPY", folder / "scan.npy", {"NumPy": lambda path: {"points": np.load(path)}}
    yield "NPZ", written("scan.npz", cloud), {"NumPy": peers.numpy_npz}
    np.column_stack([local, intensity]).tofile(folder / "scan.bin")
    yield "KITTI .bin", folder / "scan.bin", {"NumPy": peers.numpy_kitti}


def _arrays(path: Path) -> Arrays:
    cloud = read(path)
    return {"points": cloud.points} | cloud.attributes


def _same(ours: Arrays, theirs: Arrays) -> bool:
    return ours.keys() == theirs.keys() and all(
        ours[name].dtype == theirs[name].dtype
        and ours[name].flags.c_contiguous
        and theirs[name].flags.c_contiguous
        and np.array_equal(ours[name], theirs[name])
        for name in ours
    )
