"""The six unknowns of a step of registration: a small turn about a centre, and then a shift."""

from typing import NamedTuple

import numpy as np

_UPPER = np.triu_indices(6)
# Of a motion that is resisted less than this, the equations hold only rounding.
_LEAST_RESISTANCE = 1e-5
ALL_MOTIONS = np.eye(6)


class Equations(NamedTuple):
    """Each is a mean over the pairs, by their weights."""

    resistance: np.ndarray  # the normal equations' matrix
    pull: np.ndarray  # and their right side
    travel: np.ndarray  # x @ travel @ x is the squared distance that motion x moves the points

    @classmethod
    def of(cls, sums: np.ndarray) -> "Equations | None":
        """From a row of `sum_pairs`, or None if no pair had a weight."""
        if not (sums[27] > 0 and np.isfinite(sums).all()):
            return None
        means = sums / sums[27]
        resistance = np.empty((6, 6))
        resistance[_UPPER] = resistance.T[_UPPER] = means[:21]
        x, y, z, xx, yy, zz, xy, xz, yz = means[28:37].tolist()
        # A little is added, or points on a line could turn about it without moving.
        turn = 1e-6 * (xx + yy + zz) or 1.0
        shift = 1 + 1e-6
        travel = [
            [yy + zz + turn, -xy, -xz, 0, -z, y],
            [-xy, xx + zz + turn, -yz, z, 0, -x],
            [-xz, -yz, xx + yy + turn, -y, x, 0],
            [0, z, -y, shift, 0, 0],
            [-z, 0, x, 0, shift, 0],
            [y, -x, 0, 0, 0, shift],
        ]
        return cls(resistance, means[21:27], np.array(travel))

    def modes(self, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Independent motions that move the points by 1, as columns, and the share resisted."""
        root = np.linalg.cholesky(allowed.T @ self.travel @ allowed)
        units = allowed @ np.linalg.inv(root).T
        shares, mixes = np.linalg.eigh(units.T @ self.resistance @ units)
        return units @ mixes, shares

    def step(self, allowed: np.ndarray) -> np.ndarray:
        motions, shares = self.modes(allowed)
        return motions @ (
            self.pull @ motions / np.where(shares > _LEAST_RESISTANCE, shares, np.inf)
        )


def rotation_by(vector: np.ndarray) -> np.ndarray:
    """Cayley's map, which is a rotation for any vector and agrees with it while that is small."""
    x, y, z = (vector / 2).tolist()
    skew = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 / (1 + x * x + y * y + z * z) * (skew + skew @ skew)
