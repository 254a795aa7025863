"""Interleaved timing of voxlens and its peers."""

import itertools
import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DATA = Path(os.environ.get("VOXLENS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

Call = Callable[[], Any]


@dataclass(frozen=True)
class Peer:
    """`agrees(ours, theirs)` tells whether two results are the same answer."""

    call: Call
    agrees: Callable[[Any, Any], bool]


def median_seconds(
    calls: Mapping[str, Call],
    rounds: int = 9,
    sync: Call = lambda: None,
    clock: Call = time.perf_counter,
) -> dict[str, float]:
    """Times the calls in turns, so that a busy machine slows all of them alike."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            # OpenMP and TBB workers spin after their job, on cores that the next contender needs.
            time.sleep(0.03)
            # A short call is repeated for 10 ms and its last run counts, so that it is timed with
            # its threads awake and its data cached.
            warm = clock() + 0.01
            for repeat in itertools.count():
                sync()
                start = clock()
                result = call()
                sync()
                seconds = clock() - start
                del result
                if seconds > 0.2 or (repeat and start > warm):
                    break
            samples[name].append(seconds)
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


def compare(
    work: str,
    ours: Call,
    peers: Mapping[str, Peer],
    rounds: int = 9,
    sync: Call = lambda: None,
    clock: Call = time.perf_counter,
) -> None:
    """Checks each peer's answer against ours, then prints the times and their ratios."""
    answer = ours()
    for name, peer in peers.items():
        if not peer.agrees(answer, peer.call()):
            raise AssertionError(f"{work}: {name} gave another answer")
    del answer
    calls = {"voxlens": ours} | {name: peer.call for name, peer in peers.items()}
    seconds = median_seconds(calls, rounds, sync, clock)
    own = seconds.pop("voxlens")
    others = "; ".join(f"{name} {s * 1e3:.4g} ms ({s / own:.2f}x)" for name, s in seconds.items())
    report(work, f"{own * 1e3:.4g} ms | {others}".removesuffix(" | "))


def report(work: str, figure: str) -> None:
    print(f"{work:<58} {figure}", flush=True)
