"""The CUDA build beside PyTorch and CuPy: whole Python calls on device arrays, synchronised."""

from collections.abc import Callable
from typing import Any

import cupy
import torch
from cupyx.scipy.spatial import KDTree

import voxlens as vx
from benchmarks import harness
from benchmarks.harness import Peer, report
from benchmarks.scans import centred, tiled
from voxlens.runtime import Call, describe, kernels


def compare(work: str, ours: harness.Call, peers: dict[str, Peer], rounds: int = 9) -> None:
    harness.compare(work, ours, peers, rounds, torch.cuda.synchronize)


def close(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    return torch.allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def measure_rates() -> None:
    count = 50_000_000
    keys = (torch.randperm(count, device="cuda") * 2654435761).to(torch.int32)
    values, order = keys.clone(), torch.randperm(count, device="cuda")
    shuffled, words = keys[order], torch.zeros(2**27, dtype=torch.int64, device="cuda")
    scattered = torch.randint(len(words), (count,), dtype=torch.int32, device="cuda")

    def build() -> vx.HashMap:
        table = vx.HashMap(count, torch.int32, 1, torch.int32, 1, "cuda")
        table.insert(keys, values)
        return table

    table = build()
    if not torch.equal(table.find(shuffled)[0].long(), order):
        raise AssertionError("find gave other rows than the keys were inserted in")
    calls = {
        "find, 50M int32 keys, shuffled": lambda: table.find(shuffled),
        "construct and insert, the same": build,
        "random reads of as much memory, by PyTorch": lambda: words.index_select(0, scattered),
    }
    for work, seconds in harness.median_seconds(calls, 9, torch.cuda.synchronize).items():
        report(work, f"{seconds * 1e3:.4g} ms, {count / seconds / 1e9:.1f} G/s")


def packed(keys: torch.Tensor) -> torch.Tensor:
    return (keys[:, 0].long() << 42) + (keys[:, 1].long() << 21) + keys[:, 2]


def measure_triples(layout: str) -> None:
    count = 10_000_000
    keys = torch.randint(-128, 128, (count, 3), dtype=torch.int32, device="cuda")
    asked = torch.randint(-128, 128, (count, 3), dtype=torch.int32, device="cuda")

    def build() -> vx.HashSet:
        table = vx.HashSet(count, torch.int32, 3, "cuda", layout=layout)
        table.insert(keys)
        return table

    table, distinct = build(), torch.unique(packed(keys))

    def search() -> torch.Tensor:
        words = packed(asked)
        return distinct[torch.searchsorted(distinct, words).clamp_(max=len(distinct) - 1)] == words

    unique = Peer(
        lambda: torch.unique(packed(keys), return_inverse=True),
        lambda ours, theirs: torch.equal(packed(ours.items()[0]).sort()[0], theirs[0]),
    )
    found = Peer(search, lambda ours, theirs: torch.equal(ours[1], theirs))
    work = f"{layout}, 10M int32 x 3 keys"
    compare(f"{work}: construct and insert", build, {"PyTorch unique": unique})
    compare(f"{work}: find", lambda: table.find(asked), {"PyTorch searchsorted": found})


def measure_scan(points: torch.Tensor) -> None:
    # PyTorch divides by a Python number by multiplying with its reciprocal, which rounds otherwise.
    size = torch.tensor(0.1, device="cuda")

    def with_torch() -> tuple[torch.Tensor, torch.Tensor]:
        words = packed(torch.floor(points / size).int())
        _, inverse, counts = torch.unique(words, return_inverse=True, return_counts=True)
        sums = points.new_zeros(len(counts), 3).index_add_(0, inverse, points)
        return sums / counts[:, None], inverse

    grid = vx.voxelize(points, 0.1)
    peer = Peer(with_torch, lambda ours, theirs: close(ours[grid.inverse], theirs[0][theirs[1]]))
    work = f"centroids: {len(points):,} points, {len(grid):,} voxels"
    compare(work, lambda: vx.voxelize(points, 0.1).centroids, {"PyTorch": peer})

    known, asked = cupy.asarray(grid.centroids), cupy.asarray(points)
    tree = Peer(
        lambda: KDTree(known).query(asked, 3),
        lambda ours, theirs: bool(cupy.allclose(ours[0], theirs[0], atol=1e-4)),
    )
    compare("3-NN among them, with the build", lambda: vx.knn(known, asked, 3), {"CuPy": tree}, 3)


def measure_index_add(columns: int, deterministic: bool) -> None:
    shape = (columns,) if columns > 1 else ()
    index = torch.randint(1_000_000, (10_000_000,), device="cuda")
    src = torch.rand((len(index), *shape), device="cuda")
    ours, theirs = (torch.zeros((1_000_000, *shape), device="cuda") for _ in range(2))
    torch.use_deterministic_algorithms(deterministic)
    torch.utils.deterministic.fill_uninitialized_memory = False
    compare(
        f"index_add, 10M x {columns} into 1M, deterministic={deterministic}",
        lambda: vx.index_add(ours, index, src, deterministic=deterministic),
        {"PyTorch": Peer(lambda: theirs.index_add_(0, index, src), close)},
        rounds=15,
    )
    torch.use_deterministic_algorithms(False)


def measure_pointnet() -> None:
    batches, count, length, channels = 16, 4096, 1024, 128
    queries, points = (torch.rand(batches, n, 3, device="cuda") for n in (count, length))
    features = torch.rand(batches, channels, length, device="cuda")
    grad, weights = torch.rand(batches, channels, count, device="cuda"), torch.rand_like(queries)
    indices = vx.ops.three_nn(queries, points)[1]
    spread = indices.long().view(batches, 1, -1).expand(-1, channels, -1)

    def gather() -> torch.Tensor:
        picked = features.gather(2, spread).view(batches, channels, count, 3)
        return (picked * weights[:, None]).sum(3)

    def scatter() -> torch.Tensor:
        shares = (grad[..., None] * weights[:, None]).view(batches, channels, -1)
        return torch.zeros_like(features).scatter_add_(2, spread, shares)

    rows: dict[str, tuple[Callable[[], Any], Peer]] = {
        "three_nn, 16 x 4096 queries, 1024 points": (
            lambda: vx.ops.three_nn(queries, points),
            Peer(
                lambda: torch.cdist(queries, points).topk(3, largest=False),
                lambda ours, theirs: close(ours[0], theirs[0] ** 2),
            ),
        ),
        "three_interpolate, 128 channels": (
            lambda: vx.ops.three_interpolate(features, indices, weights),
            Peer(gather, close),
        ),
        "its gradient": (
            lambda: vx.ops.three_interpolate_grad(grad, indices, weights, length),
            Peer(scatter, close),
        ),
    }
    for work, (ours, peer) in rows.items():
        compare(work, ours, {"PyTorch": peer}, rounds=15)


def measure_sort(count: int, bits: int) -> None:
    """Times the sort that SYCL GPUs use. No public call uses it on CUDA, so it is launched here."""
    keys = torch.randint(2**bits, (count,), device="cuda").to(torch.int32)
    rows = torch.arange(count, dtype=torch.int32, device="cuda")

    def sorter(kernel: Callable) -> Callable[[], torch.Tensor]:
        tensors = [keys.clone(), rows.clone(), keys.clone(), rows.clone()]
        own_keys, own_rows, _, spare_rows = tensors
        arrays = [describe(tensor, "pairs") for tensor in tensors]
        call, places = Call(None, *arrays), (kernels.Pairs(*arrays[:2]), kernels.Pairs(*arrays[2:]))

        def sort() -> torch.Tensor:
            own_keys.copy_(keys)
            result_is_in_spare = call.run(kernel, count, bits, *places)
            return spare_rows if result_is_in_spare else own_rows

        return sort

    scratch = keys.clone()
    ours, theirs = sorter(kernels.sort_pairs_portably), sorter(kernels.sort_pairs)
    if not torch.equal(ours(), theirs()):
        raise AssertionError("CUB gave another order")
    calls = {"ours": ours, "CUB": theirs, "refill": lambda: scratch.copy_(keys)}
    seconds = harness.median_seconds(calls, 9, torch.cuda.synchronize)
    own, cub = (seconds[name] - seconds["refill"] for name in ("ours", "CUB"))
    report(
        f"the portable sort, {count:,} pairs by {bits} bits",
        f"{own * 1e3:.4g} ms, {own / cub:.2f} times as long as CUB",
    )


def measure_memory(big: torch.Tensor) -> None:
    steps = torch.tensor([(170 * x, 168 * y, 0) for x in range(5) for y in range(4)], device="cuda")
    points = (big + steps[:, None]).view(-1, 3)[:200_000_000]
    values = points[:, 2].contiguous()
    vx.empty_cache("cuda")
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()
    grid = vx.voxelize(points, 0.1)
    grid.interpolate(grid.pool(values))
    free, total = torch.cuda.mem_get_info()  # both pools still hold all that they took
    report(f"the main job on {len(points):,} points", f"{(total - free) / 1e9:.1f} GB on the GPU")


def run(device: str | None) -> None:
    torch.cuda.set_device(device or "cuda:0")
    torch.manual_seed(0)
    report("GPU", torch.cuda.get_device_name())
    measure_rates()
    for layout in "linear", "slab":
        measure_triples(layout)
    big = torch.from_numpy(tiled(centred(), 5, 4)).cuda()
    measure_scan(big)
    for deterministic in True, False:
        for columns in 1, 3, 32:
            measure_index_add(columns, deterministic)
    measure_pointnet()
    for count in 10**5, 10**6, 10**7, 10**8:
        measure_sort(count, 32)
    measure_memory(big)
