"""Running a job's stages, a task for each tile, here or on Dask.

A stopped run leaves the results of its finished tasks, and the next run goes on from them.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from voxlens.io import replacing
from voxlens.runtime import choose_device, require
from voxlens.tiles._progress import progress

# `task(shared, number)` does one tile's work. `shared` is the same for all, and is sent once.
Task = Callable[[Any, int], Any]
# `receive(number, result)` is called in the caller's thread, as soon as that task has finished.
Receiver = Callable[[int, Any], None]
# `run(stage, task, shared, numbers, receive)` does a task for each number, and shows its progress.
Runner = Callable[[str, Task, Any, list[int], Receiver], None]


class Workspace(NamedTuple):
    """A run's scratch folder and its runner. Only the caller records there that a task is done."""

    folder: Path
    run: Runner

    def each(
        self,
        stage: str,
        task: Task,
        shared: Any,
        numbers: Iterable[int],
        receive: Receiver | None = None,
    ) -> list[Any]:
        """Runs the tasks that are not yet done, and returns all results, as JSON holds them."""

        def save(number: int, result: Any) -> None:
            if receive:
                receive(number, result)
            with replacing(self._result(stage, number)) as stream:
                stream.write(json.dumps(result).encode())

        numbers = list(numbers)
        if pending := [number for number in numbers if not self.is_done(stage, number)]:
            self.run(stage, _in_shared_folder, (self.folder, task, shared), pending, save)
        return [json.loads(self._result(stage, number).read_bytes()) for number in numbers]

    def is_done(self, stage: str, number: int) -> bool:
        return self._result(stage, number).exists()

    def forget(self, stage: str, number: int) -> None:
        self._result(stage, number).unlink(missing_ok=True)

    def _result(self, stage: str, number: int) -> Path:
        return self.folder / f"{stage} {number}.json"


def run_here(stage: str, task: Task, shared: Any, numbers: list[int], receive: Receiver) -> None:
    with progress(stage, len(numbers)) as bar:
        for number in numbers:
            receive(number, task(shared, number))
            bar.update()


def run_on_dask(stage: str, task: Task, shared: Any, numbers: list[int], receive: Receiver) -> None:
    """Uses Dask's current scheduler."""
    cluster = _cluster_module()
    cluster.run_tasks(cluster.current_client(), stage, task, shared, numbers, receive)


@contextmanager
def runner(scheduler: Any, device: str | None) -> Iterator[Runner]:
    """`scheduler` is a Dask client, a scheduler's address, or None for this process."""
    if scheduler is None:
        if device:
            choose_device(device)  # a wrong name fails before the tiles are read
        yield run_here
        return
    cluster = _cluster_module()
    with cluster.connect(scheduler) as client:
        yield partial(cluster.run_tasks, client)


def _cluster_module() -> Any:
    require("distributed", "dask")
    from voxlens.tiles import _cluster

    return _cluster


def _in_shared_folder(arguments: tuple[Path, Task, Any], number: int) -> Any:
    folder, task, shared = arguments
    if not folder.is_dir():
        raise OSError(f"{folder} is not there; expected a file system that all workers share")
    return task(shared, number)
