"""The triangles of marching cubes, made by one rule, so that all cubes agree on their sides.

Bits 0, 1 and 2 of a corner's number say whether it is the upper one in x, y and z. An edge is a
pair of corners. On each side of a cube, a line cuts off each run of negative corners. The lines of
the six sides join into loops, and each loop is filled with triangles.
"""

import functools
import itertools

import numpy as np

from voxlens.runtime import kernels

Edge = frozenset[int]
Triangle = tuple[Edge, Edge, Edge]

# Each side's corners, anticlockwise as seen from outside.
_SIDES = ((0, 4, 6, 2), (1, 3, 7, 5), (0, 1, 5, 4), (2, 6, 7, 3), (0, 2, 3, 1), (4, 5, 7, 6))


@functools.cache
def cube_cases() -> np.ndarray:
    """A row for each set of negative corners: how many triangles, and then their edges.

    An edge is written as 8 x its axis + its lower corner.
    """
    cases = np.zeros((256, kernels.CASE_BYTES), np.uint8)
    for case, row in enumerate(cases):
        triangles = [each for loop in _loops(case) for each in _fan(loop)]
        edges = [edge for triangle in triangles for edge in triangle]
        row[0] = len(triangles)
        row[1 : 1 + len(edges)] = [8 * ((max(e) - min(e)) // 2) + min(e) for e in edges]
    return cases


def _loops(case: int) -> list[list[Edge]]:
    """The crossed edges, in loops that run anticlockwise as seen from the positive side."""
    following: dict[Edge, Edge] = {}
    for side in _SIDES:
        is_negative = [bool(case >> corner & 1) for corner in side]
        for first in range(4):
            if is_negative[first] and not is_negative[first - 1]:
                last = next(i % 4 for i in range(first, first + 4) if not is_negative[(i + 1) % 4])
                entry = frozenset((side[first - 1], side[first]))
                following[entry] = frozenset((side[last], side[(last + 1) % 4]))
    loops = []
    while following:
        loop = [next(iter(following))]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        loops.append(loop)
    return loops


def _fan(loop: list[Edge]) -> list[Triangle]:
    """No diagonal may lie in a side: the next cube could use it too, and four faces would meet."""
    turns = (loop[i:] + loop[:i] for i in range(len(loop)))
    apex, *rest = next(t for t in turns if not any(_on_one_side(t[0], e) for e in t[2:-1]))
    return [(apex, second, third) for second, third in itertools.pairwise(rest)]


def _on_one_side(first: Edge, second: Edge) -> bool:
    return any((first | second) <= set(side) for side in _SIDES)
