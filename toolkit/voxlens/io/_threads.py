"""Threads for parsing, and knowing when a library's own cannot be used."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# One thread reads and stores what all these parse, and cannot keep up with more.
MAX_WORKERS = 8

_FIRST_PROCESS = os.getpid()


def forked() -> bool:
    """A forked child inherits lazrs's thread pool without its threads, and would wait for ever."""
    return os.getpid() != _FIRST_PROCESS


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, in order. Unlike `Executor.map`, it takes only a few ahead."""
    workers = min(workers, MAX_WORKERS)
    pending: deque[tuple[Item, Future[Result]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append((item, pool.submit(function, item)))
            if len(pending) > workers:
                oldest, future = pending.popleft()
                yield oldest, future.result()
        for item, future in pending:
            yield item, future.result()
