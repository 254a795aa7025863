"""Data association: finding a partner in the target for each moved source point.

A source point and its partner are a correspondence, or a pair. The sums over the pairs give the
normal equations of `_steps.py`, and the verdict of `_verdict.py`.
"""

import enum
from typing import Any

import numpy as np

from voxlens.mapping._poses import Pose
from voxlens.mapping._targets import Target
from voxlens.neighbors import inclusive_bound
from voxlens.runtime import Array, kernels, point_array
from voxlens.runtime.kernels import AgreementSums, Metric, Normals, PairSums, Tolerances

# The kernels sum runs of consecutive points, and NumPy adds up the runs in float64.
_POINTS_IN_A_RUN, _MOST_RUNS = 64, 4096
_LARGEST_LOSS_SCALE = 1e18  # its square must fit float32


class Evidence(enum.Enum):
    """The normals that a verdict goes by."""

    SURFACES = enum.auto()  # those of both clouds that are on a surface
    EVERY_NORMAL = enum.auto()
    TARGET_ALONE = enum.auto()  # a source point takes its partner's


class Correspondences:
    """Pairs a target with its source at one pose after another, and reuses its buffers."""

    def __init__(self, target: Target, max_distance: float) -> None:
        self.target, self.source, self.max_distance = target, target.source, max_distance
        call, points = self.source.call, self.source.points
        self.bound = inclusive_bound(max_distance, points.dtype)
        self.loss_scale = min(max_distance / 3, _LARGEST_LOSS_SCALE)
        self._moved = call.empty(points.shape, points.dtype)
        self._runs = min(len(points) // _POINTS_IN_A_RUN + 1, _MOST_RUNS)
        self._plane_normal = None
        if target.plane_normal is not None:
            self._plane_normal = call.constant(target.plane_normal, points.dtype)

    @property
    def scale(self) -> float:
        """That of the sparser side."""
        return max(self.source.scale, self.target.scale)

    def pose_of(self, transform: np.ndarray) -> Pose:
        """The pose that equals a (4, 4) transform of the original coordinates."""
        return Pose.of(transform, self.source.centre, self.target.centre)

    def transform_of(self, pose: Pose) -> np.ndarray:
        return pose.transform(self.source.centre, self.target.centre)

    def sums(self, pose: Pose, metric: Metric) -> PairSums:
        """Move the source to `pose`, find its partners, and sum over the pairs."""
        partners = self._partners(pose, self.bound, normals=metric != Metric.POINT)
        rows = self._rows(kernels.PAIR_SUMS_LENGTH)
        self.source.call.run(kernels.sum_pairs, partners, metric, self.loss_scale, len(rows), rows)
        return PairSums.from_row(self._total(rows))

    def agreement(self, pose: Pose, tolerances: Tolerances, evidence: Evidence) -> AgreementSums:
        """Likewise for a verdict."""
        near = inclusive_bound(tolerances.near, self._moved.dtype)
        partners = self._partners(pose, max(self.bound, near), normals=True)
        if evidence == Evidence.EVERY_NORMAL:
            partners = partners._replace(
                normals=partners.normals._replace(shapes=None),
                target_normals=partners.target_normals._replace(shapes=None),
            )
        elif evidence == Evidence.TARGET_ALONE:
            theirs = Normals(
                *(self._of_partners(each, partners) for each in partners.target_normals)
            )
            unturned = pose._replace(rotation=np.eye(3)).native()
            partners = partners._replace(normals=theirs, motion=unturned)
        rows = self._rows(kernels.AGREEMENT_SUMS_LENGTH)
        self.source.call.run(kernels.sum_agreement, partners, tolerances, len(rows), rows)
        return AgreementSums.from_row(self._total(rows))

    def _partners(self, pose: Pose, bound: float, normals: bool) -> kernels.Partners:
        source, motion = self.source, pose.native()
        source.call.run(kernels.move_points, point_array(source.points), motion, self._moved)
        found = self.target.find_partners(pose, self._moved, bound, normals)
        return kernels.Partners(
            moved=point_array(self._moved),
            motion=motion,
            normals=Normals(source.normals, source.shapes),
            indices=found.indices,
            target=found.points,
            target_normals=found.normals,
            indexed=found.indexed,
            plane_normal=self._plane_normal,
        )

    def _of_partners(self, values: Any, partners: Any) -> Array:
        """A target scan's values for each source point, with zeros where it has no partner."""
        return self.source.call.gather(values, partners.indices)

    def _rows(self, length: int) -> Array:
        return self.source.call.empty((self._runs, length), self._moved.dtype)

    def _total(self, rows: Array) -> np.ndarray:
        return self.source.call.read(rows).sum(axis=0, dtype=np.float64)
