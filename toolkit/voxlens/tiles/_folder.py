"""A folder with an output for each tile: their names, which can be kept, and writing the rest.

A task writes its tile among the scratch files, and the caller moves it into the folder. So nothing
arrives there once the run has ended.
"""

import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxlens.cloud import PointCloud, is_finite
from voxlens.io import WRITTEN_SUFFIXES, discard_partials, replacing, suffix_of, write_staged
from voxlens.jobs import Job, Results
from voxlens.runtime import users_stacklevel
from voxlens.tiles._output import check_output
from voxlens.tiles._reading import Tile, tile_paths
from voxlens.tiles._record import Entry, Record, checksum
from voxlens.tiles._scratch import claim, digest, scratch, stopped_runs
from voxlens.tiles._survey import Survey
from voxlens.tiles._workspace import Task, Workspace


class Inputs(NamedTuple):
    """Digests of the inputs that decide the outputs.

    Attributes:
        near: for each tile, of itself and its neighbours.
        everything: of all tiles, for an output that any of them may affect.
    """

    near: list[str]
    everything: str


class TileFolder:
    """The output folder, while one run holds it.

    Attributes:
        hidden: the folder for scratch files, from `claim`.
        job: a digest of the command and its options.
        survey: a digest of the inputs' paths, sizes and times.
        outputs: each tile's path.
    """

    def __init__(
        self,
        path: Path,
        hidden: Path,
        tiles: list[Tile],
        command: str,
        options: Any,
        later: Sequence[Tile],
    ) -> None:
        self.hidden, self.job = hidden, digest((command, options))
        self.survey = digest((tiles, later) if later else tiles)
        self.outputs = [path / _output_name(tile.path) for tile in tiles]
        self._places = [output.absolute() for output in self.outputs]  # a function may chdir
        self._tiles, self._command, self._record = tiles, command, Record(path.absolute())

    def keeps_finished_tiles(self, overwrite: bool, resume: bool) -> bool:
        """Decides it, or refuses the run before anything that a stopped one left is touched."""
        was_stopped = bool(stopped_runs(self.hidden, self.job))
        if overwrite:
            return was_stopped
        existing = [output for output in self.outputs if output.exists()]
        if resume:
            self.refuse_foreign_files("--overwrite (in Python, overwrite=True)")
        elif existing and not (was_stopped and self._was_made_by_this_job()):
            raise FileExistsError(
                f"{existing[0]} exists; pass --resume to keep the tiles that these options made, "
                "or --overwrite to replace them all (in Python, resume=True or overwrite=True)"
            )
        return True

    def resumable_scratch(self) -> AbstractContextManager[Path]:
        """A scratch folder from which the same job on the same inputs goes on, if it is stopped."""
        return scratch(self.hidden, f"{self.job}-{self.survey}")

    def refuse_foreign_files(self, remedy: str) -> None:
        """Raises if a file under a tile's name was made by no run, or has been changed since."""
        for number, entry in self._made.items():
            if not entry:
                raise FileExistsError(
                    f"{self.outputs[number]} exists, but the folder's record has no run that made "
                    f"it; move it away, or pass {remedy} to replace every tile"
                )

    def _was_made_by_this_job(self) -> bool:
        """Whether these options made whatever is there, from files of the same paths."""
        return all(
            entry and (entry.job, entry.source) == (self.job, self._source(number))
            for number, entry in self._made.items()
        )

    def is_finished(self) -> bool:
        """Whether this job made every tile, and no input has been touched since."""
        return len(self._made) == len(self.outputs) and all(
            entry and (entry.job, entry.survey) == (self.job, self.survey)
            for entry in self._made.values()
        )

    def outdated(self, inputs: Inputs) -> list[int]:
        """The tiles that are absent, or that another job made, or made from other `inputs`."""

        def is_current(number: int) -> bool:
            if not (entry := self._made.get(number)) or entry.job != self.job:
                return False
            return entry.inputs in (inputs.near[number], inputs.everything)

        return [number for number in range(len(self.outputs)) if not is_current(number)]

    def write(
        self,
        work: Workspace,
        stage: str,
        task: Task,
        shared: Any,
        numbers: list[int],
        inputs: Inputs,
    ) -> list[Any]:
        """Runs a task for each of these tiles, and moves its output into the folder.

        The task calls `stage_tile`, and returns a dict with the `sha256` that this gave.
        The dict says `"depends on all"` if tiles beyond the buffer had a say in the output.
        Returns those dicts, also of the tiles that the stopped run before this one wrote.
        """

        def publish(number: int, result: dict[str, Any]) -> None:
            staged, output = _staged(work.folder, number), self._places[number]
            contents = inputs.everything if result.get("depends on all") else inputs.near[number]
            status = staged.stat()
            entry = Entry(
                tile=output.name,
                command=self._command,
                job=self.job,
                source=self._source(number),
                survey=self.survey,
                inputs=contents,
                size=status.st_size,
                modified_ns=status.st_mtime_ns,
                sha256=result["sha256"],
            )
            self._record.announce(entry)
            with replacing(output) as stream:  # which follows a link, perhaps to another disk
                shutil.copymode(stream.name, staged)
                shutil.move(staged, stream.name)
            self._record.confirm(entry)

        discard_partials(self._places)
        for number in numbers:
            work.forget(stage, number)
        earlier = [number for number in range(len(self.outputs)) if work.is_done(stage, number)]
        results = work.each(stage, task, shared, [*earlier, *numbers], publish)
        self._record.save()
        return results

    @cached_property
    def _made(self) -> dict[int, Entry | None]:
        """What made each output that was there before this run wrote any, by tile."""
        places = enumerate(self._places)
        return {number: self._record.entry_of(path) for number, path in places if path.exists()}

    def _source(self, number: int) -> str:
        return digest(str(self._tiles[number].path))


def input_paths(patterns: Any, folder: Path) -> list[Path]:
    """A pattern such as `in/**/*.laz` passes over the tiles that runs have written to `in/out`."""
    return [path.absolute() for path in tile_paths(patterns, Record(folder).has_written)]


@contextmanager
def tile_folder(
    path: Path, tiles: list[Tile], command: str, options: Any, later: Sequence[Tile] = ()
) -> Iterator[TileFolder]:
    """Checks, makes and locks the folder. Two runs' `options` are compared by their `repr`.

    `later` are the tiles of a second survey, which are inputs too but have no outputs.
    """
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"{path} is a file; expected a folder")
    outputs = _safe_outputs([tile.path for tile in tiles], path, [tile.path for tile in later])
    if any(tile.path.parent.resolve() == path.resolve() for tile in later):
        raise ValueError(
            f"{path} holds the later survey, and the earlier one's tiles would pass for a part of "
            "it there; give another folder for the output"
        )
    path.mkdir(parents=True, exist_ok=True)
    for output in outputs:
        check_output(output, [], overwrite=True)
    with claim(path, is_folder=True) as hidden:
        yield TileFolder(path, hidden, tiles, command, options, later)


def input_digests(survey: Survey, reach: float, rules: Any) -> Inputs:
    """A tile's neighbours lie within `reach`. `rules` are what the whole survey decides for all."""
    schema, contents = survey.reader.schema, survey.checksums
    dtypes = [array.dtype.str for array in (schema.points, *schema.attributes.values())]
    common = digest((rules, dtypes, schema.metadata.get("intensity_limits")))
    everything, near = digest((common, contents)), []
    with_strays = set(survey.strays.tiles.tolist())
    for number, own in enumerate(contents):
        if number in with_strays:  # any tile may have a stray in the same place
            near.append(everything)
        else:
            neighbors = sorted(survey.with_neighbors([number], reach))
            near.append(digest((common, own, [contents[other] for other in neighbors])))
    return Inputs(near, everything)


def add_results(cloud: PointCloud, job: Job, results: Results) -> None:
    """Removes an older attribute of the same name first, since its stored type might round."""
    for name, values in results.items():
        if name in cloud:
            del cloud[name]
            cloud.metadata.get("extra_dimensions", {}).pop(name.lower(), None)
        with np.errstate(over="ignore"):  # a stray's result may be too large for float32
            cloud[name] = values.astype(job.stored_as or values.dtype, copy=False)
    if "version" in cloud.metadata:  # PDAL overlooks the extra dimensions of earlier versions
        cloud.metadata["version"] = max(cloud.metadata["version"], "1.4")


def stage_tile(survey: Survey, number: int, output: Path, cloud: PointCloud) -> str:
    """Writes what is to become `output`, and returns its checksum."""
    is_converted = suffix_of(output) != suffix_of(survey.tiles[number].path)
    if is_converted and not (finite := is_finite(cloud.points)).all():
        lost = f"{output}: LAZ cannot hold {(~finite).sum():,} points that are not finite"
        warnings.warn(lost, stacklevel=users_stacklevel())
        cloud = cloud[finite]
    write_staged(output, _staged(survey.folder, number), cloud)
    return checksum(_staged(survey.folder, number))


def _safe_outputs(paths: list[Path], folder: Path, other_inputs: list[Path]) -> list[Path]:
    outputs = [folder / _output_name(path) for path in paths]
    inputs = {(status.st_dev, status.st_ino) for status in map(Path.stat, paths + other_inputs)}
    for output in outputs:
        if output.exists() and (output.stat().st_dev, output.stat().st_ino) in inputs:
            raise ValueError(
                f"{output} is one of the inputs; choose another folder, or leave this one's tiles "
                "out of the inputs"
            )
    sources: dict[str, Path] = {}
    for path, output in zip(paths, outputs, strict=True):
        # Some file systems take no notice of case.
        if (other := sources.setdefault(output.name.lower(), path)) != path:
            raise ValueError(f"{other} and {path} would both be written to {output}; rename one")
    return outputs


def _output_name(path: Path) -> str:
    suffix = ".copc.laz" if path.name.lower().endswith(".copc.laz") else suffix_of(path)
    return path.name if suffix in WRITTEN_SUFFIXES else f"{path.name[: -len(suffix)]}.laz"


def _staged(scratch: Path, number: int) -> Path:
    """The name has no extension, so that no search for tiles finds it."""
    return scratch / f"tile {number}"
