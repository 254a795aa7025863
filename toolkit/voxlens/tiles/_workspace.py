"""A job's stages, and the hidden folder in which their tasks leave things for each other."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from voxlens.io import replacing
from voxlens.runtime import choose_device, require

# Is given what all tasks share, and a number. Returns what JSON can hold.
Task = Callable[[Any, int], Any]
# Does a task for each number, and shows its progress under the stage's name.
Runner = Callable[[str, Task, Any, list[int]], list[Any]]


class Workspace(NamedTuple):
    folder: Path
    run: Runner

    def each(self, stage: str, task: Task, shared: Any, numbers: Iterable[int]) -> list[Any]:
        """The results, of which those that a stopped run of this job left are not made again."""
        numbers = list(numbers)
        if pending := [n for n in numbers if not _record(self.folder, stage, n).exists()]:
            self.run(stage, _recorded, (self.folder, stage, task, shared), pending)
        return [json.loads(_record(self.folder, stage, n).read_bytes()) for n in numbers]

    def once(self, name: str, make: Callable[[], Any]) -> Any:
        """What the job's first run decided."""
        if not (path := _record(self.folder, name, 0)).exists():
            _save(path, make())
        return json.loads(path.read_bytes())

    def forget(self, stage: str, number: int) -> None:
        _record(self.folder, stage, number).unlink(missing_ok=True)


@contextmanager
def workspace(parent: Path, owner: Any, job: Any, run: Runner) -> Iterator[Workspace]:
    """There is one for each `owner`. It outlives an interrupt, for a run of the same `job`.

    Both are told apart by their `repr`. A `job` of None is like no other.
    """
    folder = parent.absolute() / f".voxlens-{_digest(owner)}.partial"
    mark = folder / _digest(job)
    if job is None or not mark.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        mark.touch()
    try:
        yield Workspace(folder, run)
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) and job is not None:
            error.add_note(f"the same command resumes from {folder}, which may also be deleted")
        else:
            _remove(folder, mark)
        raise
    _remove(folder, mark)


def run_here(stage: str, task: Task, shared: Any, numbers: list[int]) -> list[Any]:
    """Its bar shows only on a terminal."""
    from tqdm import tqdm

    with tqdm(numbers, stage, unit=" tiles", leave=False, disable=None) as bar:
        return [task(shared, number) for number in bar]


def run_on_dask(stage: str, task: Task, shared: Any, numbers: list[int]) -> list[Any]:
    """On Dask's current scheduler."""
    return _cluster_module().run_tasks(None, stage, task, shared, numbers)


@contextmanager
def runner(scheduler: str | None, device: str | None) -> Iterator[Runner]:
    if not scheduler:
        if device:
            choose_device(device)  # a wrong name fails before the tiles are read
        yield run_here
        return
    cluster = _cluster_module()
    with cluster.connect(scheduler) as client:
        yield lambda *arguments: cluster.run_tasks(client, *arguments)


def _cluster_module() -> Any:
    require("distributed", "dask")
    from voxlens.tiles import _cluster

    return _cluster


def _remove(folder: Path, mark: Path) -> None:
    mark.unlink(missing_ok=True)  # first, so that no run resumes from half a folder
    shutil.rmtree(folder, ignore_errors=True)


def _digest(thing: Any) -> str:
    return hashlib.sha256(repr(thing).encode()).hexdigest()[:16]


def _record(folder: Path, stage: str, number: int) -> Path:
    return folder / f"{stage} {number}.json"


def _recorded(arguments: tuple[Path, str, Task, Any], number: int) -> None:
    folder, stage, task, shared = arguments
    if not folder.is_dir():
        raise OSError(f"{folder} is not there; expected a file system that all workers share")
    _save(_record(folder, stage, number), task(shared, number))


def _save(path: Path, result: Any) -> None:
    with replacing(path) as stream:
        stream.write(json.dumps(result).encode())
