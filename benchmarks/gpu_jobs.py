"""Batches, neighbourhoods, maps and surveys on a GPU.

A job that has no peer on the GPU is checked against the host build's answer.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import voxlens as vx
from benchmarks.gpu import close, compare
from benchmarks.harness import Peer
from benchmarks.scans import (
    M3C2_SCALES,
    centred,
    epochs,
    forest,
    kitchen_workload,
    ragged,
    street,
    street_workload,
    sweeps,
    tiled,
)
from benchmarks.workloads import ground_jobs

BATCHES = (8, 40_000, 100_000), (16, 5_000, 20_000), (64, 512, 2048)


def measure(
    work: str, job: Callable[..., Any], *arrays: np.ndarray, rounds: int = 7, atol: float = 1e-6
) -> None:
    tensors = [torch.from_numpy(array).cuda() for array in arrays]
    found, expected = job(*tensors).cpu(), job(*arrays, device="host")
    np.testing.assert_allclose(found, expected, atol=atol, err_msg=work)
    compare(work, lambda: job(*tensors), {}, rounds)


def nearest(points: Any, **options: Any) -> Any:
    return vx.knn(points, points, 16, **options)[1]


def measure_batches() -> None:
    for clouds, least, most in BATCHES:
        points, splits = ragged(clouds, least, most)
        name, counts = f"{clouds} clouds of {least} to {most}", np.diff(splits) // 4
        measure(f"16-NN, {name}", functools.partial(nearest, splits=splits), points)
        quarter = functools.partial(vx.furthest_points, count=counts, splits=splits)
        measure(f"furthest quarter, {name}", quarter, points)
    points, splits = ragged(16, 4096, 4096)
    dense = functools.partial(vx.furthest_points, count=1024, splits=splits)
    measure("furthest 1024 of 16 x 4096", dense, points)


def measure_small_index_add() -> None:
    index, src = torch.randint(1024, (4096,), device="cuda"), torch.rand(4096, 3, device="cuda")
    ours, theirs = (torch.zeros(1024, 3, device="cuda") for _ in range(2))
    peer = Peer(lambda: theirs.index_add_(0, index, src), close)
    compare("index_add, 4096 x 3", lambda: vx.index_add(ours, index, src), {"PyTorch": peer}, 15)


def measure_gather() -> None:
    count = 1_000_000
    src = torch.rand(count, 32, device="cuda", requires_grad=True)
    index = torch.randint(count, (count, 16), device="cuda")
    grad = torch.rand(count, 16, 32, device="cuda")

    def with_torch(deterministic: bool) -> torch.Tensor:
        torch.use_deterministic_algorithms(deterministic)
        picked = src.index_select(0, index.view(-1)).view(grad.shape)
        (result,) = torch.autograd.grad(picked, src, grad)
        torch.use_deterministic_algorithms(False)
        return result

    torch.utils.deterministic.fill_uninitialized_memory = False
    compare(
        "gather and its backward pass, 1M x 16 x 32",
        lambda: torch.autograd.grad(vx.torch.gather(src, index), src, grad)[0],
        {
            "PyTorch, deterministic": Peer(lambda: with_torch(True), close),
            "PyTorch, atomic": Peer(lambda: with_torch(False), close),
            "PyTorch, src[index]": Peer(
                lambda: torch.autograd.grad(src[index], src, grad)[0], close
            ),
        },
    )


def measure_neighborhoods() -> None:
    clusters = functools.partial(vx.cluster, radius=0.15, min_points=10)
    for name, columns, rows in ("the scan", 1, 1), ("twice the scan", 2, 1), ("the big scan", 5, 4):
        points = tiled(centred(), columns, rows)
        for work, job in ("16-NN", nearest), ("normals", vx.normals), ("clusters", clusters):
            measure(f"{work} of {name}", job, points, rounds=5)


def measure_mapping() -> None:
    source, target = sweeps()

    def built(frames: Any, device: str | None = None) -> vx.VoxelMap:
        world = vx.VoxelMap(0.5, device=device)
        for frame in frames:
            world.add(frame)
        return world

    frames = target + np.arange(40)[:, None, None] * [1.03, 0.11, 0]
    on_gpu = list(torch.from_numpy(frames).cuda())
    np.testing.assert_array_equal(built(on_gpu).points.cpu(), built(frames, "host").points)
    compare("add 40 sweeps to a map", lambda: built(on_gpu), {})
    maps = {device: built([target], device) for device in ("host", None)}

    def to_map(points: Any, device: str | None = None) -> Any:
        return vx.register(points, maps[device], method="point", max_distance=1).transform

    def gicp(*both: Any, **options: Any) -> Any:
        return vx.register(
            *both, method="gicp", max_distance=1, voxel_size=0.25, **options
        ).transform

    measure("register a thinned sweep to a map", to_map, vx.voxelize(source, 0.25).centroids)
    measure("register raw sweeps by gicp", gicp, source, target)


def measure_registration() -> None:
    def without_a_guess(*both: Any, **options: Any) -> Any:
        return vx.register_global(*both, **options).transform

    def odometry(*in_order: Any, **options: Any) -> Any:
        path = vx.Odometry(**options)
        for sweep in in_order:
            path.add(sweep)
        return path.poses

    def road(sweep: Any, **options: Any) -> Any:
        return vx.planes(sweep, 0.1, **options)[0]

    # Rounding differs between devices, and moves where the steps or the fits come to rest.
    for work, job, arrays in [
        (
            "a kitchen pair without a guess",
            functools.partial(without_a_guess, voxel_size=0.05),
            kitchen_workload(),
        ),
        (
            "two street sweeps without a guess",
            functools.partial(without_a_guess, voxel_size=0.3),
            street_workload(),
        ),
        ("odometry over six sweeps", odometry, street()),
        ("the road of a sweep", road, street()[:1]),
    ]:
        measure(work, job, *arrays, rounds=15, atol=5e-3)


def measure_change() -> None:
    m3c2 = functools.partial(vx.m3c2, **M3C2_SCALES)
    for dtype, (columns, rows) in itertools.product([np.float32, np.float64], [(2, 1), (5, 4)]):
        pair = [tiled(points, columns, rows) for points in epochs(dtype)]
        tensors = [torch.from_numpy(points).cuda() for points in pair]
        name = f"{columns * rows} pairs side by side, {np.dtype(dtype).name}"
        # A normal's last bits differ between devices, and may decide a point on a cylinder's rim.
        found, expected = m3c2(*tensors)["distance"].cpu(), m3c2(*pair, device="host")["distance"]
        if np.isclose(found, expected, atol=1e-5, equal_nan=True).mean() < 0.99999:
            raise AssertionError(f"M3C2 of {name}: the host gave another answer")
        compare(f"M3C2 of {name}", functools.partial(m3c2, *tensors), {}, 7)
        measure(f"chamfer of {name}", vx.torch.chamfer, *pair)


def measure_survey() -> None:
    cloud = forest(12)
    points, is_ground = torch.from_numpy(cloud.points).cuda(), cloud["classification"] == 2
    # Bare points have no return numbers, so all of them may be ground.
    sources = {
        "a PointCloud": (cloud, is_ground, cloud),
        "tensors": (points, torch.from_numpy(is_ground).cuda(), cloud.points),
    }
    for source, (given, mask, on_host) in sources.items():
        checks = ground_jobs(on_host, is_ground, "host")
        for work, job in ground_jobs(given, mask, "cuda").items():
            found = torch.as_tensor(job()).cpu().numpy()
            np.testing.assert_allclose(found, checks[work](), atol=1e-9, err_msg=work)
            compare(f"{work} of the survey, from {source}", job, {}, 7)


def run(device: str | None) -> None:
    torch.cuda.set_device(device or "cuda:0")
    torch.manual_seed(0)
    measure_batches()
    measure_small_index_add()
    measure_gather()
    measure_neighborhoods()
    measure_mapping()
    measure_registration()
    measure_change()
    measure_survey()
