"""The layer of `convolution` on a GPU, for a batch of four in float16, beside spconv-triton."""

import functools

import spconv_triton.pytorch
import torch

from benchmarks.convolution import CHANNELS, Layer, agrees
from benchmarks.harness import Peer, compare
from voxlens.compat import spconv


def run(device: str | None) -> None:
    measure = functools.partial(compare, rounds=15, sync=torch.cuda.synchronize)
    for channels in CHANNELS:
        own, peer = (
            Layer(library, channels, 4, "cuda", torch.float16)
            for library in (spconv, spconv_triton.pytorch)
        )
        for work, ours, theirs in [
            ("forward with its map", own.forward_with_map, peer.forward_with_map),
            ("forward and backward", own.step_with_map_in_hand(), peer.step_with_map_in_hand()),
        ]:
            measure(f"{channels} channels: {work}", ours, {"spconv-triton": Peer(theirs, agrees)})
