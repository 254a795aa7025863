"""The kernels behind sparse convolution, against loops over a dict."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import voxlens as vx
from strategies import by_axis
from voxlens.voxels import Sites, Window, pairs_of, reverse_of, sort_by_gaps


def random_sites(rng, count, shape, repeats=False):
    sites = rng.integers([2, *shape], size=(count, 1 + len(shape))).astype(np.int32)
    return sites if repeats else rng.permutation(np.unique(sites, axis=0))


def first_rows(sites):
    return {tuple(site): row for row, site in reversed(list(enumerate(sites.tolist())))}


def plain_map(sites, outputs, window):
    rows = first_rows(sites)
    kernel = np.array(list(itertools.product(*map(range, window.size))))
    read = (
        outputs[:, None, 1:] * np.array(window.stride) - window.padding + kernel * window.dilation
    )
    found = [
        [rows.get((batch, *position), -1) for position in positions]
        for batch, positions in zip(outputs[:, 0].tolist(), read.tolist(), strict=True)
    ]
    return np.array(found, np.int32).reshape(len(outputs), window.offsets)


def plain_reverse(neighbors, inputs):
    reverse = np.full((inputs, neighbors.shape[1]), -1, np.int32)
    rows, offsets = np.nonzero(neighbors >= 0)
    reverse[neighbors[rows, offsets], -1 - offsets] = rows
    return reverse


@given(by_axis([1, 3, 5], [1, 2, 5], [3, 9, 40]), st.sampled_from([0, 1, 300]), st.booleans())
def test_submanifold_maps(device, axes, count, repeats):
    size, dilation, shape = axes
    sites = random_sites(np.random.default_rng(count), count, shape, repeats)
    window = Window.centered(size, dilation)
    found, repeated = Sites(sites, 2, shape, device=device).submanifold_map(window)
    assert_array_equal(found, plain_map(sites, sites, window), strict=True)
    assert repeated == (len(first_rows(sites)) < len(sites))


@pytest.mark.parametrize("side", [6, 2**31 - 9], ids=["in bricks", "scattered"])
def test_one_repeated_site_is_noticed(device, rng, side):
    sites = random_sites(rng, 500, [side] * 3)
    sites, window = np.concatenate([sites, sites[7:8]]), Window.centered([3] * 3, [1] * 3)
    found, repeated = Sites(sites, 2, [side] * 3, device=device).submanifold_map(window)
    assert repeated
    assert_array_equal(found, plain_map(sites, sites, window))


@given(by_axis([1, 2, 3, 4], [1, 2, 3, 4], [0, 1, 3], [1, 2, 3]), st.sampled_from([0, 1, 60]))
def test_strided_maps(device, axes, count):
    window = Window(*axes)
    shape = [11, 10, 12][: len(window.size)]
    sites = random_sites(np.random.default_rng(count), count, shape)
    outputs, found, reverse, repeated = Sites(sites, 2, shape, device=device).strided_map(window)
    every = np.array(list(np.ndindex(2, *window.output_shape(shape))))
    expected = every[(plain_map(sites, every, window) >= 0).any(axis=1)]
    assert sorted(outputs.tolist()) == expected.tolist()
    assert_array_equal(found, plain_map(sites, outputs, window), strict=True)
    assert_array_equal(reverse, plain_reverse(found, len(sites)), strict=True)
    assert not repeated
    assert (np.diff(np.where(found < 0, len(sites), found).min(axis=1)) >= 0).all()


def test_a_strided_map_reads_the_first_row_of_a_site(device, rng):
    sites, window = random_sites(rng, 400, [5, 6], True), Window((3, 3), (2, 2), (1, 1), (1, 1))
    checked = Sites(sites, 2, [5, 6], device=device)
    outputs, found, _, repeated = checked.strided_map(window)
    assert repeated
    assert_array_equal(found, plain_map(sites, outputs, window))
    firsts, places = checked.distinct()
    assert firsts.tolist() == sorted(first_rows(sites).values())
    assert_array_equal(sites[firsts][places], sites)


def test_the_last_places_of_the_largest_grid(device):
    side, window = 2**31 - 3, Window((3, 3), (2, 2), (1, 1), (1, 1))
    sites = np.int32([[0, side - 1, side - 1], [0, side - 2, 0], [0, 0, 0]])
    outputs, found, _, _ = Sites(sites, 1, [side] * 2, device=device).strided_map(window)
    assert len(outputs) == 4
    assert_array_equal(found, plain_map(sites, outputs.astype(np.int64), window))


def test_a_real_scan(device, scan_points):
    keys = vx.voxelize(scan_points("lone_star.laz"), 0.3).keys
    sites = np.pad(keys - keys.min(axis=0), [(0, 0), (1, 0)])
    checked = Sites(sites, 1, sites[:, 1:].max(axis=0) + 1, device=device)
    window = Window.centered([3] * 3, [1] * 3)
    found = checked.submanifold_map(window)[0]
    assert_array_equal(found[::9], plain_map(sites, sites[::9], window))
    assert_array_equal(reverse_of(found, len(sites), device=device), found)


@pytest.mark.parametrize(
    ("site", "message"),
    [
        ([0, 4, 0], r"\[0, 4, 0\], which is outside spatial_shape \[4, 5\]"),
        ([1, 0, -1], "outside spatial_shape"),
        ([2, 0, 0], "outside batch_size 2"),
        ([-1, 0, 0], "outside batch_size 2"),
        ([0, 2**32, 0], "sites are int32"),
    ],
)
def test_the_first_site_outside_is_named(device, site, message):
    sites = np.zeros((9000, 3), np.int64)
    sites[[5000, 8000]] = site
    with pytest.raises(ValueError, match=rf"indices\[5000.*{message}"):
        Sites(sites, 2, [4, 5], device=device)


@pytest.mark.parametrize("layout", ["rows", "offsets", "int64"])
@given(st.sampled_from([1, 27, 70]), st.sampled_from([1, 37, 1200]))
def test_pairs(device, layout, offsets, length):
    neighbors = np.random.default_rng(0).integers(-30, 30, (1100, offsets)).clip(-1)
    order = "F" if layout == "offsets" else "C"
    taken = neighbors.astype(np.int64 if layout == "int64" else np.int32, order)
    counts, inputs, outputs, _ = pairs_of(taken, 30, length, device=device)
    places = pairs_of(taken, 30, length, with_places=True, device=device).places
    rows, columns = np.nonzero(neighbors >= 0)
    lists = rows // length * offsets + columns
    assert_array_equal(counts.ravel(), np.bincount(lists, minlength=counts.size))
    listed = np.arange(length) < counts[..., None]
    assert_array_equal(outputs[listed], rows[np.argsort(lists, kind="stable")])
    at = rows // length, places[rows, columns]
    assert_array_equal(outputs.reshape(len(counts), -1)[at], rows)
    assert_array_equal(inputs.reshape(len(counts), -1)[at], neighbors[rows, columns])
    assert (places[neighbors < 0] == offsets * length).all()


@pytest.mark.parametrize("offsets", [2, 9, 27, 31])
def test_rows_with_like_gaps_meet(device, rng, offsets):
    kinds = rng.integers(-9, 9, (40, offsets)).clip(-1)
    neighbors = kinds[rng.integers(40, size=5000)]
    ranked, order, masks = sort_by_gaps(neighbors, 9, device=device)
    assert_array_equal(ranked, neighbors[order])
    assert_array_equal(masks, (ranked >= 0) @ (1 << np.arange(offsets)))
    assert_array_equal(np.sort(order), np.arange(5000))
    assert np.count_nonzero(np.diff(masks)) == len(np.unique(masks)) - 1


def test_a_map_has_a_reverse_unless_outputs_share_an_input(device, rng):
    neighbors = np.stack([rng.permutation(900)[:700] - 200 for _ in range(5)], axis=1).clip(-1)
    assert_array_equal(reverse_of(neighbors, 700, device=device), plain_reverse(neighbors, 700))
    neighbors[[3, 600], 2] = 17
    assert reverse_of(neighbors, 700, device=device) is None
