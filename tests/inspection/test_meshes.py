"""The triangles that are drawn for a raster, or for a mesh that has too many."""

import itertools

import numpy as np
import pytest

from voxlens.inspection import Faces, grid_faces


def area(vertices, faces):
    a, b, c = vertices[faces].transpose(1, 0, 2)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


@pytest.mark.parametrize("known", list(itertools.product((False, True), repeat=4)))
def test_a_square_has_triangles_over_its_known_corners_alone(known):
    faces = grid_faces(np.reshape(known, (2, 2)))
    corners = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]])
    assert area(corners, faces) == {4: 1, 3: 0.5}.get(sum(known), 0)
    assert set(faces.ravel()) == (set(np.flatnonzero(known)) if sum(known) > 2 else set())


@pytest.fixture
def sheet():
    x, y = np.indices((120, 120)).reshape(2, -1)
    return np.c_[x + 500_000, y + 4_900_000, np.sin(x / 9)], grid_faces(np.ones((120, 120), bool))


def test_too_many_faces_are_merged_and_still_cover_the_surface(sheet):
    vertices, exact = sheet
    faces = Faces(vertices, exact, 3000)
    assert 700 < len(faces.coarse) <= 3000
    assert area(vertices, faces.coarse) == pytest.approx(area(vertices, exact), rel=0.1)
    chosen, is_exact = faces.for_view(np.ones(len(vertices), bool))
    assert (chosen is faces.coarse, is_exact) == (True, False)


def test_the_faces_in_view_are_exact_once_they_are_few_enough(sheet):
    vertices, exact = sheet
    in_view = np.linalg.norm(vertices - vertices[7260], axis=1) < 15
    chosen, is_exact = Faces(vertices, exact, 3000).for_view(in_view)
    touching = [faces[in_view[faces].any(axis=1)] for faces in (chosen, exact)]
    assert is_exact
    np.testing.assert_array_equal(*touching)
    assert area(vertices, chosen) == pytest.approx(area(vertices, exact), rel=0.12)


def test_a_soup_of_large_triangles_is_merged_too(rng):
    faces = Faces(rng.normal(size=(300, 3)), rng.integers(300, size=(5000, 3)), 100)
    assert len(faces.coarse) <= 100


def test_a_face_with_a_missing_corner_is_dropped_and_its_other_corners_are_points():
    vertices = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [np.nan, 0, 0], [5, 5, 5]])
    faces = Faces(vertices, np.array([[0, 1, 2], [2, 3, 4]]), 100)
    assert (faces.exact.tolist(), faces.loose.tolist()) == ([[0, 1, 2]], [4])
