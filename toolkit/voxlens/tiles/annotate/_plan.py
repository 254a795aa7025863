"""The passes of `annotate_tiles`: which there are, and on which tiles each runs."""

from dataclasses import dataclass
from typing import Any

from voxlens import jobs
from voxlens.cloud import GROUND, Role
from voxlens.jobs import Job
from voxlens.survey import is_ground_classified
from voxlens.tiles._folder import TileFolder, input_digests
from voxlens.tiles._ground import GroundClasses, all_tiles, find_ground, tiles_without_ground
from voxlens.tiles._passes import Pass, depends_on_classes
from voxlens.tiles._roles import Census
from voxlens.tiles._workspace import Workspace
from voxlens.tiles.annotate._noise import Noise, find_noise, noise_job
from voxlens.tiles.annotate._tile import TileTask, annotate_tile


@dataclass(frozen=True)
class Steps:
    """The jobs that are asked for, by the pass that runs them.

    Attributes:
        noise: the job that finds outliers, if they are to be marked.
        classifies_ground: whether the ground is to get class 2.
        attributes: the jobs that add attributes, in the last pass.
    """

    noise: Job | None
    classifies_ground: bool
    attributes: list[Job]

    @classmethod
    def named(cls, names: list[str], options: dict[str, Any]) -> "Steps":
        given = {name: value for name, value in options.items() if value is not None}
        noise = noise_job(given) if jobs.OUTLIERS.name in names else None
        classifying = (jobs.OUTLIERS.name, jobs.GROUND.name)
        others = [jobs.JOBS[name] for name in names if name not in classifying]
        return cls(noise, jobs.GROUND.name in names, jobs.with_shared_calls(others))

    @property
    def needs_ground(self) -> bool:
        return self.classifies_ground or any(job.needs_ground for job in self.attributes)

    @property
    def in_use(self) -> list[Job]:
        used = list(self.attributes)
        if self.noise:
            used.append(self.noise)
        if self.needs_ground:
            used.append(jobs.GROUND)
        return used


class Plan:
    """The passes over a survey that has been read: noise, then the ground, then all the rest."""

    def __init__(
        self,
        first: Pass,
        steps: Steps,
        censuses: list[Census],
        ground_classes: tuple[int, ...] | None,
        reclassify: bool,
    ) -> None:
        self._first, self._steps = first, steps
        self._ground_classes, self._reclassify = ground_classes, reclassify
        census = Census.joined(censuses)
        self._was_classified = is_ground_classified(Role(census.roles))
        self._finding_ground: set[int] = set()
        if steps.classifies_ground:
            self._finding_ground = all_tiles(censuses)
        elif steps.needs_ground:
            options = first.settings.options
            self._finding_ground = tiles_without_ground(censuses, ground_classes, options)
        # If no point may get class 2, heights are measured from the ground as it was found.
        self._gives_class_2 = steps.classifies_ground and (
            reclassify or self._was_classified or census.least_class <= GROUND
        )
        self._noise_buffer = first.buffer_for(steps.noise) if steps.noise else 0
        self._ground_buffer = first.buffer_for(jobs.GROUND) if self._finding_ground else 0
        self._last_buffer = max(map(first.buffer_for, steps.attributes), default=0)

    def run(self, work: Workspace, folder: TileFolder, keeps_tiles: bool) -> list[dict[str, Any]]:
        survey = self._first.survey
        # Each pass borrows the results of the one before, so their buffers add up.
        reach = self._noise_buffer + self._ground_buffer + self._last_buffer
        rules = (self._was_classified, self._gives_class_2) if self._steps.needs_ground else None
        digests = input_digests(survey, reach, rules)
        pending = folder.outdated(digests) if keeps_tiles else list(range(len(survey.tiles)))
        last, noise = self._classify(work, pending)
        task = TileTask(
            last,
            self._steps.attributes,
            noise,
            self._gives_class_2,
            changes_classes=bool(self._steps.noise or self._steps.classifies_ground),
            reach=reach,
            outputs=folder.outputs,
        )
        return folder.write(work, "annotating", annotate_tile, task, pending, digests)

    def _classify(self, work: Workspace, pending: list[int]) -> tuple[Pass, Noise | None]:
        """Finds the noise and the ground, wherever the pending tiles will ask for them."""
        current, survey, noise = self._first, self._first.survey, None
        asked = survey.with_neighbors(pending, self._last_buffer)
        if pending and any(map(self._may_borrow_classes_from_afar, self._steps.attributes)):
            asked = set(range(len(survey.tiles)))
        finding_ground = asked & self._finding_ground
        if self._steps.noise and pending:
            numbers = asked | survey.with_neighbors(finding_ground, self._ground_buffer)
            noise = find_noise(work, current, numbers, self._reclassify)
            current = current.after(noise.revise)
        if finding_ground:
            current = current.after(find_ground(work, current, finding_ground).revise)
        if self._gives_class_2:
            current = current.after(GroundClasses(self._ground_classes, self._reclassify).revise)
        return current, noise

    def _may_borrow_classes_from_afar(self, job: Job) -> bool:
        reach = job.reach_in(self._first.survey.reader.schema, self._first.settings.options)
        return depends_on_classes(job) and reach.neighbors > 0
