"""Fusing, meshing and rendering beside Open3D, and sweeps beside VDBFusion: speed and errors.

VDBFusion has no wheel after Python 3.10, so VOXLENS_VDBFUSION_PYTHON names a Python that has it.
"""

import contextlib
import functools
import itertools
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import open3d as o3d

import voxlens as vx
from benchmarks.fusion import (
    KITCHEN_VOXEL,
    MAX_DEPTH,
    SHAPE,
    STREET_TRUNCATION,
    STREET_VOXEL,
    VIEW,
    Frame,
    Sweep,
    f_score,
    fuse_frames,
    fuse_sweeps,
    gaps,
    intrinsics,
    kitchen_frames,
    street_sweeps,
)
from benchmarks.harness import Peer, compare, median_seconds, report

HELD_OUT_FRAMES, HELD_OUT_SWEEP = (5, 10, 15, 20, 25, 30, 35), 3
VDBFUSION_PYTHON = "VOXLENS_VDBFUSION_PYTHON"
VDBFUSION_RECIPE = (
    "micromamba create -p ~/vdb -c conda-forge python=3.10 pip && "
    "~/vdb/bin/python -m pip install vdbfusion 'numpy<2' && "  # it crashes with NumPy 2
    f"export {VDBFUSION_PYTHON}=~/vdb/bin/python"
)

Grid = o3d.t.geometry.VoxelBlockGrid


class Open3DKitchen:
    """The frames in Open3D's types, and its `VoxelBlockGrid` at the fastest of its settings.

    Blocks of 8 fuse 1.6 times as fast as its usual 16, mesh 1.3 times as fast, and render no
    slower. Weights and colours in uint16 are as fast as in float32, or a little faster. It is also
    told what a user would have to guess: how many blocks and vertices there will be.
    """

    BLOCK_COUNT = 9300  # it regrows unless its 7,967 blocks leave room for all of a frame's
    MIN_WEIGHT = 0.5  # which one frame passes
    BAND = 4.0  # the truncation, in voxels
    DEPTH_SCALE = 1000.0

    def __init__(self, frames: Iterable[Frame]) -> None:
        image, tensor = o3d.t.geometry.Image, o3d.core.Tensor
        self._camera = tensor(intrinsics())
        self._frames = [
            (image(depth), image(color), tensor(np.linalg.inv(pose)))
            for depth, color, pose in frames
        ]
        self._limits = self.DEPTH_SCALE, MAX_DEPTH, self.BAND

    def blocks_of(self, grid: Grid, number: int) -> o3d.core.Tensor:
        depth, _, extrinsic = self._frames[number]
        return grid.compute_unique_block_coordinates(depth, self._camera, extrinsic, *self._limits)

    def fuse(self, without: int | None = None) -> Grid:
        dtypes = o3d.core.float32, o3d.core.uint16, o3d.core.uint16
        names, camera = ("tsdf", "weight", "color"), self._camera
        grid = Grid(names, dtypes, (1, 1, 3), KITCHEN_VOXEL, 8, self.BLOCK_COUNT)
        for number, (depth, color, extrinsic) in enumerate(self._frames):
            if number != without:
                blocks = self.blocks_of(grid, number)
                grid.integrate(blocks, depth, color, camera, camera, extrinsic, *self._limits)
        return grid

    def vertices(self, grid: Grid, count: int = -1) -> np.ndarray:
        return grid.extract_triangle_mesh(self.MIN_WEIGHT, count).vertex.positions.numpy()

    def render(self, grid: Grid, blocks: o3d.core.Tensor, number: int) -> Any:
        view = self._camera, self._frames[number][2], *SHAPE[::-1]
        limits = self.DEPTH_SCALE, 0.1, MAX_DEPTH, self.MIN_WEIGHT, self.BAND
        return grid.ray_cast(blocks, *view, ["depth", "normal", "color"], *limits)


def all_blocks(grid: Grid) -> o3d.core.Tensor:
    table = grid.hashmap()
    return table.key_tensor()[table.active_buf_indices().to(o3d.core.int64)]


def in_metres(millimetres: np.ndarray, max_depth: float = np.inf) -> np.ndarray:
    """With NaN where there is no depth."""
    metres = millimetres.reshape(SHAPE) / 1000
    return np.where((metres > 0) & (metres < max_depth), metres, np.nan)


def depth_errors(found: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The median error, and the share of the true depths that were found."""
    errors = abs(found - truth)[np.isfinite(truth)]
    return float(np.nanmedian(errors)), float(np.isfinite(errors).mean())


def same_picture(ours: dict[str, np.ndarray], theirs: Any) -> bool:
    error, coverage = depth_errors(ours["depth"], in_metres(theirs["depth"].numpy()))
    color_error = np.median(abs(ours["colors"] / 255 - theirs["color"].numpy()))
    return bool(error < KITCHEN_VOXEL and coverage > 0.98 and color_error < 0.03)


def time_the_kitchen(frames: Sequence[Frame], peer: Open3DKitchen, device: str | None) -> None:
    def same_surface(ours: vx.Mesh, theirs: np.ndarray) -> bool:
        return f_score(ours.vertices, theirs, 0.02) >= 0.97

    fused = Peer(peer.fuse, lambda ours, theirs: same_surface(ours.mesh(), peer.vertices(theirs)))
    compare("add the 40 kitchen frames", lambda: fuse_frames(frames, device), {"Open3D": fused}, 5)

    volume, grid = fuse_frames(frames, device), peer.fuse()
    ours, theirs = volume.mesh().vertices, peer.vertices(grid)
    meshed = Peer(lambda: peer.vertices(grid, len(theirs)), same_surface)
    compare("their mesh", volume.mesh, {"Open3D": meshed}, 7)

    # It is quickest given only the blocks of the frame that was taken there. Picking is not timed.
    blocks = peer.blocks_of(grid, VIEW)
    compare(
        "render 640 x 480, with normals and colours",
        lambda: volume.render(intrinsics(), frames[VIEW].pose, SHAPE),
        {"Open3D": Peer(lambda: peer.render(grid, blocks, VIEW), same_picture)},
    )

    report("vertices", f"{len(ours):,} | Open3D {len(theirs):,}")
    report("F-score at 2 cm against Open3D's", f"{f_score(ours, theirs, 0.02):.4f}")
    report_memory(volume, grid)


def report_memory(volume: vx.TSDFVolume, grid: Grid) -> None:
    def in_words(nbytes: int, blocks: int) -> str:
        return f"{nbytes / blocks / 8**3:.1f} ({nbytes / 1e6:.0f} MB, {blocks:,} blocks)"

    # No public call gives this: `volume.table` has the keys alone.
    ours = in_words(volume._blocks.table._store.nbytes, len(volume.table))
    nbytes = sum(grid.attribute(name).numpy().nbytes for name in ("tsdf", "weight", "color"))
    theirs = in_words(nbytes, grid.hashmap().size())
    report("bytes a voxel, spare blocks included", f"{ours} | Open3D in uint16 {theirs}")


def hold_out_frames(frames: Sequence[Frame], peer: Open3DKitchen, device: str | None) -> None:
    def in_words(scores: Iterable[Sequence[float]]) -> str:
        return " | Open3D ".join(f"{error * 100:.2f} cm, {share:.1%}" for error, share in scores)

    scores = {}
    for held in HELD_OUT_FRAMES:
        volume, grid = fuse_frames([*frames[:held], *frames[held + 1 :]], device), peer.fuse(held)
        ours = volume.render(intrinsics(), frames[held].pose, SHAPE)["depth"]
        peer.render(grid, all_blocks(grid), held)  # its first picture has gaps: a buffer must grow
        theirs = in_metres(peer.render(grid, all_blocks(grid), held)["depth"].numpy())
        truth = in_metres(frames[held].depth, MAX_DEPTH)
        scores[held] = [depth_errors(depth, truth) for depth in (ours, theirs)]
    report(f"frame {VIEW} held out: median error, coverage", in_words(scores[VIEW]))
    means = np.mean(list(scores.values()), axis=0)
    report(f"the mean of {len(scores)} frames, each held out in turn", in_words(means))


class VDBFusion:
    """A live `vdbfusion_worker`, which holds one volume at a time."""

    def __init__(self, process: subprocess.Popen[str], folder: Path) -> None:
        self._process, self._folder, self._overhead = process, folder, 0.0

    def clock(self) -> float:
        """A clock that stands still while a request travels, or the worker frees a volume."""
        return time.perf_counter() - self._overhead

    def fuse(self, numbers: Iterable[int]) -> None:
        self._ask("fuse", list(numbers))

    def mesh(self, fill_holes: bool = True) -> vx.Mesh:
        """By its own default, which is also the mesh that is more like ours."""
        self._ask("mesh", str(path := self._folder / "mesh.npz"), fill_holes)
        with np.load(path) as file:
            return vx.Mesh(file["vertices"], file["faces"])

    def _ask(self, *request: Any) -> None:
        start = time.perf_counter()
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (seconds := self._process.stdout.readline()):
            raise RuntimeError(f"VDBFusion's worker ended. To set it up, run: {VDBFUSION_RECIPE}")
        self._overhead += time.perf_counter() - start - float(seconds)


@contextlib.contextmanager
def vdbfusion(python: str, sweeps: Sequence[Sweep]) -> Iterator[VDBFusion]:
    worker, pipe = Path(__file__).with_name("vdbfusion_worker.py"), subprocess.PIPE
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "sweeps.npz", *itertools.chain(*sweeps))
        command = [python, "-I", worker, str(STREET_VOXEL), str(STREET_TRUNCATION), path]
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
            yield VDBFusion(process, Path(folder))


def distances_to_mesh(points: np.ndarray, mesh: vx.Mesh) -> np.ndarray:
    scene = o3d.t.geometry.RaycastingScene()
    scene.add_triangles(mesh.vertices.astype(np.float32), mesh.faces.astype(np.uint32))
    return scene.compute_distance(points).numpy()


def hold_out_sweep(sweeps: Sequence[Sweep], peer: VDBFusion | None, device: str | None) -> None:
    kept = [number for number in range(len(sweeps)) if number != HELD_OUT_SWEEP]
    meshes = {"": fuse_sweeps([sweeps[number] for number in kept], device).mesh()}
    if peer:
        peer.fuse(kept)
        meshes |= {"VDBFusion ": peer.mesh(), "without fill_holes ": peer.mesh(False)}
    held, every = sweeps[HELD_OUT_SWEEP].points, np.concatenate([each.points for each in sweeps])
    for work, measure in {
        "a held-out sweep to the mesh": lambda mesh: distances_to_mesh(held, mesh),
        "its vertices to any point": lambda mesh: gaps(mesh.vertices, every),
    }.items():
        figures = []
        for name, mesh in meshes.items():
            found = measure(mesh)
            share, median = np.mean(found < STREET_VOXEL), np.median(found)
            figures.append(f"{name}{share:.1%}, {median * 100:.1f} cm")
        report(f"{work}: within a voxel, median", " | ".join(figures))
    report("its vertices", " | ".join(f"{name}{len(m.vertices):,}" for name, m in meshes.items()))


def measure_the_street(sweeps: Sequence[Sweep], device: str | None) -> None:
    work, ours = "add the six KITTI sweeps", functools.partial(fuse_sweeps, sweeps, device)
    if not (python := os.environ.get(VDBFUSION_PYTHON)):
        report("VDBFusion", f"skipped: {VDBFUSION_PYTHON} is not set. Run: {VDBFUSION_RECIPE}")
        compare(work, ours, {})
        return hold_out_sweep(sweeps, None, device)
    with vdbfusion(python, sweeps) as peer:

        def same_surface(volume: vx.TSDFVolume, _: None) -> bool:
            score = f_score(volume.mesh().vertices, peer.mesh().vertices, 2 * STREET_VOXEL)
            report("F-score at two voxels against VDBFusion's", f"{score:.3f}")
            return score > 0.9

        fused = Peer(lambda: peer.fuse(range(len(sweeps))), same_surface)
        compare(work, ours, {"VDBFusion": fused}, 7, clock=peer.clock)
        hold_out_sweep(sweeps, peer, device)


def measure_growth(frames: Sequence[Frame], sweeps: Sequence[Sweep], device: str | None) -> None:
    """Ten copies of each scene, side by side and too far apart to share a block."""

    def tenfold(work: str, job: Any, one: Any, ten: Any) -> None:
        seconds = median_seconds({"one": lambda: job(one), "ten": lambda: job(ten)}, 3)
        report(work, f"{seconds['ten'] / seconds['one']:.1f}x as long")

    steps = np.float32([(x, y, 0) for x in range(5) for y in range(2)])
    streets = [
        Sweep(points + step, origin + step) for step in 256 * steps for points, origin in sweeps
    ]
    kitchens = []
    for step, (depth, color, pose) in itertools.product(16 * steps, frames):
        moved = pose.copy()
        moved[:3, 3] += step
        kitchens.append(Frame(depth, color, moved))
    for name, fuse, one, ten in [
        ("frames", functools.partial(fuse_frames, device=device), frames, kitchens),
        ("sweeps", functools.partial(fuse_sweeps, device=device), sweeps, streets),
    ]:
        tenfold(f"add ten times the {name}", fuse, one, ten)
        tenfold("their mesh", vx.TSDFVolume.mesh, fuse(one), fuse(ten))


def run(device: str | None) -> None:
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    frames, sweeps = kitchen_frames(), street_sweeps()
    peer = Open3DKitchen(frames)
    time_the_kitchen(frames, peer, device)
    hold_out_frames(frames, peer, device)
    measure_the_street(sweeps, device)
    measure_growth(frames, sweeps, device)
