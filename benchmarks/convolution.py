"""One 3 x 3 x 3 submanifold layer on a CPU, beside spconv if that can be imported.

Keep spconv out of .venv, where it would take the place of the stand-in that the tests check:
`pip install --target peers spconv==2.3.8`, and run this with `PYTHONPATH=peers`.
"""

import functools
import importlib
import importlib.util
import os
from typing import Any

import numpy as np
import torch

import voxlens as vx
from benchmarks.harness import Call, Peer, compare, report
from benchmarks.scans import scan
from voxlens.compat import spconv

CHANNELS = 32, 128


@functools.cache
def sites(copies: int) -> tuple[torch.Tensor, list[int]]:
    """A batch of copies of the scan's voxels, in order of first appearance, and its shape."""
    points = scan()
    keys = vx.voxelize(points - points.min(axis=0), 0.1, device="host").keys
    batch = [np.pad(keys, [(0, 0), (1, 0)], constant_values=number) for number in range(copies)]
    return torch.from_numpy(np.concatenate(batch)).int(), (keys.max(axis=0) + 1).tolist()


class Layer:
    """A library's layer and its input. Every library gets the same weight and features."""

    def __init__(
        self, library: Any, channels: int, copies: int, place: str, dtype: torch.dtype
    ) -> None:
        indices, shape = sites(copies)
        random = torch.Generator().manual_seed(0)
        self.layer = library.SubMConv3d(channels, channels, 3, bias=False, indice_key="only")
        torch.nn.init.normal_(self.layer.weight, std=0.02, generator=random)
        self.layer.to(place, dtype)
        features, self.grad = torch.randn(2, len(indices), channels, generator=random).to(
            place, dtype
        )
        self.features = features.clone().requires_grad_()
        self.make_input = functools.partial(
            library.SparseConvTensor, self.features, indices.to(place), shape, copies
        )

    def forward_with_map(self) -> list[torch.Tensor]:
        with torch.no_grad():
            return [self.layer(self.make_input()).features]

    def step_with_map_in_hand(self) -> Call:
        mapped = self.layer(self.make_input()).replace_feature(self.features)

        def step() -> list[torch.Tensor]:
            out = self.layer(mapped).features
            return [out, *torch.autograd.grad(out, (self.features, self.layer.weight), self.grad)]

        return step


def agrees(ours: list[torch.Tensor], theirs: list[torch.Tensor]) -> bool:
    tolerance = max(2 * torch.finfo(ours[0].dtype).eps, 1e-5)
    pairs = ((a.float(), b.float()) for a, b in zip(ours, theirs, strict=True))
    return all((a - b).norm() <= tolerance * b.norm() for a, b in pairs)


def on_one_thread(call: Call) -> Call:
    def limited() -> Any:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return call()
        finally:
            torch.set_num_threads(threads)

    return limited


def run(device: str | None) -> None:
    if device:
        os.environ["VOXLENS_DEVICE"] = device  # spconv's layers have no argument for it
    for channels in CHANNELS:
        work, setting = (
            f"{len(sites(1)[0]):,} voxels, {channels} channels",
            (1, "cpu", torch.float32),
        )
        own, peers = Layer(spconv, channels, *setting), {}
        if importlib.util.find_spec("spconv"):
            peer = Layer(importlib.import_module("spconv.pytorch"), channels, *setting)
            peers["spconv on one thread"] = Peer(on_one_thread(peer.forward_with_map), agrees)
            # On several threads it may be wrong. It is timed all the same, as the faster peer.
            is_right = agrees(own.forward_with_map(), peer.forward_with_map())
            name = "on all" if is_right else "on all, with a wrong answer"
            peers[name] = Peer(peer.forward_with_map, lambda *_: True)
        else:
            report("spconv", "not installed")
        compare(f"{work}: forward with its map", own.forward_with_map, peers, 7)
        compare(f"{work}: forward and backward", own.step_with_map_in_hand(), {}, 3)
