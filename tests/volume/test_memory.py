"""What a volume and its meshing take from the device's pool."""

import gc

import numpy as np
import pytest

import voxlens as vx
from scenes import Room, depth_of, poses_within
from volume.support import SMALL, SMALL_SHAPE, answers, arrays_of, example, volume_of_field


def in_use(device):
    """The peak starts from here too."""
    gc.collect(1)
    vx.empty_cache(device)
    return vx.memory_stats(device).in_use


@pytest.mark.parametrize(("colored", "most"), [(True, 12), (False, 6)])
def test_bytes_for_a_voxel_with_its_share_of_the_spare_rows(device, colored, most):
    color = np.zeros((*SMALL_SHAPE, 3), np.uint8) if colored else None
    start, volume, costs = in_use(device), vx.TSDFVolume(0.02, device=device), []
    for pose in poses_within(60):
        volume.add_depth(depth_of(Room(), pose, SMALL, SMALL_SHAPE), SMALL, pose, color=color)
        voxels = 512 * len(volume.table)
        costs.append((vx.memory_stats(device).in_use - start) / voxels)
    assert voxels > 2_000_000 and most / 1.5 <= min(costs) and max(costs) <= most


def test_the_peak_of_meshing_follows_the_mesh_and_not_the_volume(device):
    def peak_and_size(blocks_deep):
        steps = np.full((64, 64, 8 * blocks_deep), 12_000, np.uint16)
        steps[..., :4] = 4000
        volume = volume_of_field(steps, device)
        start = in_use(device)
        size = sum(array.nbytes for array in arrays_of(volume.mesh()).values() if array is not None)
        return vx.memory_stats(device).peak - start, size

    (thin, size), (deep, same_size) = peak_and_size(2), peak_and_size(64)
    assert size == same_size and thin < 2 * size
    assert deep - thin < 16 * 64 * 62  # bytes for each added block, which itself takes 2,048


def test_nothing_is_left_when_a_volume_goes_and_its_results_stay_valid(device):
    start, volume = in_use(device), example(device)
    found = answers(volume)
    expected = {name: array.copy() for name, array in found.items()}
    del volume
    answers(example(device, colored=False))  # it takes over what was freed
    np.testing.assert_equal(found, expected)
    del found
    assert in_use(device) <= start
