"""A job's stages, whose finished tasks a stopped run leaves for the next."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from voxlens.io import replacing
from voxlens.runtime import choose_device, require

# Is given what all tasks share, and a number. Returns what JSON can hold.
Task = Callable[[Any, int], Any]
# Is given a task's number and result, in the calling thread, as soon as the task has finished.
Receiver = Callable[[int, Any], None]
# Does a task for each number, and shows its progress under the stage's name.
Runner = Callable[[str, Task, Any, list[int], Receiver], None]


class Workspace(NamedTuple):
    """`folder` is this run's scratch folder. Only the caller notes there that a task is done."""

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
        """The results, of which those that a stopped run of this job left are not made again."""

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
    """Its bar shows only on a terminal."""
    from tqdm import tqdm

    with tqdm(numbers, stage, unit=" tiles", leave=False, disable=None) as bar:
        for number in bar:
            receive(number, task(shared, number))


def run_on_dask(stage: str, task: Task, shared: Any, numbers: list[int], receive: Receiver) -> None:
    """On Dask's current scheduler."""
    cluster = _cluster_module()
    cluster.run_tasks(cluster.current_client(), stage, task, shared, numbers, receive)


@contextmanager
def runner(scheduler: str | None, device: str | None) -> Iterator[Runner]:
    if not scheduler:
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
