"""A change that runs out of memory at each of its allocations in turn, until it succeeds.

Both functions yield after each failure, so that a test can check that nothing has changed.
"""

import itertools
import re

import voxlens as vx
from voxlens.runtime import Array


def failures_under_limits(device, change):
    """Each limit is just enough for the allocation that failed before."""
    room = 0
    while True:
        vx.empty_cache(device)
        start = vx.memory_stats(device).in_use
        vx.set_memory_limit(start + room if room else 0, device)
        try:
            change()
            return
        except MemoryError as error:
            wanted, in_use = map(int, re.search(r"(\d+) bytes with (\d+)", str(error)).groups())
            room = max(in_use + wanted - start, room + 256)
        finally:
            vx.set_memory_limit(None, device)
        yield


def failures_of_each_array(monkeypatch, change):
    """A fixed limit only stops allocations that set a new peak. This stops the later ones too."""
    allocate = Array.allocate

    def rationed(*arguments):
        if next(allocations) == failing:
            raise MemoryError
        return allocate(*arguments)

    for failing in itertools.count():  # noqa: B007
        allocations = itertools.count()
        try:
            with monkeypatch.context() as patch:
                patch.setattr(Array, "allocate", rationed)
                change()
            return
        except MemoryError:
            yield
