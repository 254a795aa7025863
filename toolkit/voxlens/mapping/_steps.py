"""One Gauss-Newton step of registration.

The unknown is a small motion x = (ω, t): a rotation vector about the source's centre, and then a
translation. It moves a point at the offset p from that centre by

    ω × p + t = J x,    where J = [ -[p]×  I ]

For a pair with the residual r (the source point minus its partner), the metric's 3 x 3 information
matrix Ω and the robust weight w, the step minimises Σ w (r + J x)ᵀ Ω (r + J x). So it solves

    H x = -g,    where H = Σ w Jᵀ Ω J  and  g = Σ w Jᵀ Ω r

KISS-ICP calls these JTJ and JTr. `native/mapping/pairs.cpp` computes the sums.
"""  # noqa: RUF002

from typing import NamedTuple

import numpy as np

from voxlens.runtime.kernels import AgreementSums, PairSums

# A set of motions is a matrix with six rows, whose columns span them.
ALL_MOTIONS = np.eye(6)
NO_MOTIONS = np.empty((6, 0))

_UPPER_TRIANGLE = np.triu_indices(6)
# Along a motion that the pairs hold less than this, H and g are only rounding errors. This share of
# M is added to H, so that such a motion gets next to no step.
_DAMPING = 1e-5
_REGULARISATION = 1e-6


class NormalEquations(NamedTuple):
    """H, g and M, each divided by the sum of the weights.

    Attributes:
        hessian: H, (6, 6).
        gradient: g, (6,).
        mass: M = Σ w Jᵀ J, the mass matrix of the paired points as a rigid body. xᵀ M x is the mean
            squared distance by which x moves them, which puts rotations and shifts on one scale.
    """

    hessian: np.ndarray
    gradient: np.ndarray
    mass: np.ndarray

    @classmethod
    def of(cls, sums: PairSums) -> "NormalEquations | None":
        """The equations, or None if the sums are not usable."""
        if not are_usable(sums):
            return None
        return cls(
            symmetric(sums.hessian / sums.weight),
            -sums.negative_gradient / sums.weight,
            mass_matrix(sums.moments / sums.weight),
        )

    def solve(self, allowed: np.ndarray) -> np.ndarray:
        """The step, among the `allowed` motions."""
        damped = allowed.T @ (self.hessian + _DAMPING * self.mass) @ allowed
        return allowed @ np.linalg.solve(damped, -self.gradient @ allowed)


def are_usable(sums: PairSums | AgreementSums) -> bool:
    """Whether some pair has a weight, and no sum has overflowed."""
    return bool(sums.weight > 0 and np.isfinite(np.concatenate(sums, axis=None)).all())


def symmetric(upper_triangle: np.ndarray) -> np.ndarray:
    matrix = np.empty((6, 6))
    matrix[_UPPER_TRIANGLE] = matrix.T[_UPPER_TRIANGLE] = upper_triangle
    return matrix


def eigenmotions(
    hessian: np.ndarray, mass: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve H v = λ M v among the `allowed` motions. Returns the v as columns, and the λ, rising.

    Every v moves the points by a mean squared distance of 1. Its λ is the share of that which the
    metric measures: 0 for sliding along a plane, and 1 for moving straight across it.
    """
    cholesky = np.linalg.cholesky(allowed.T @ mass @ allowed)
    basis = allowed @ np.linalg.inv(cholesky).T  # in which M is the identity
    eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ hessian @ basis)
    return basis @ eigenvectors, eigenvalues


def motions_apart_from(motions: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The motions that on average move the points at right angles to each of the given ones."""
    root = np.linalg.cholesky(mass).T  # which takes a motion to where M is the identity
    others = np.linalg.qr(root @ motions, mode="complete")[0][:, motions.shape[1] :]
    return np.linalg.solve(root, others)


def mass_matrix(moments: np.ndarray) -> np.ndarray:
    """The mean of Jᵀ J, from the means of the points' coordinates and of their products."""
    x, y, z, xx, yy, zz, xy, xz, yz = moments.tolist()
    # Points on a line can rotate about it without moving. A little is added to the diagonal, so
    # that the matrix is positive definite even then.
    extra = _REGULARISATION * (xx + yy + zz) or 1.0
    one = 1 + _REGULARISATION
    return np.array(
        [
            [yy + zz + extra, -xy, -xz, 0, -z, y],
            [-xy, xx + zz + extra, -yz, z, 0, -x],
            [-xz, -yz, xx + yy + extra, -y, x, 0],
            [0, z, -y, one, 0, 0],
            [-z, 0, x, 0, one, 0],
            [y, -x, 0, 0, 0, one],
        ]
    )
