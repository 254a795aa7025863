"""How a mesh and a volume show themselves."""

import numpy as np
import pytest

import scenes
import voxlens as vx
from cards import Card


def test_a_coarse_volume_and_its_mesh_are_drawn_as_a_surface():
    volume, color = vx.TSDFVolume(0.2), np.full((*scenes.SHAPE, 3), (200, 100, 0), np.uint8)
    volume.add_depth(np.full(scenes.SHAPE, 2.0), scenes.INTRINSICS, np.eye(4), color=color)
    for card in Card(volume), Card(volume.mesh()):
        assert "as the camera saw it, in its own colours" in card.alt
        assert card.drawn.mean() > 0.95
        assert np.unique(card.rgb[card.drawn], axis=0).tolist() == [[200, 100, 0]]


@pytest.mark.filterwarnings("error")
def test_a_face_with_a_missing_corner_is_left_out():
    vertices = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [np.nan, 1, 0]])
    card = Card(vx.Mesh(vertices, np.array([[0, 1, 2], [1, 3, 2]])))
    assert card.drawn.mean() == pytest.approx(0.5, abs=0.02)


def test_empty_ones_have_no_picture():
    for empty in vx.TSDFVolume(1), vx.TSDFVolume(1).mesh():
        assert "img" not in Card(empty).tags
