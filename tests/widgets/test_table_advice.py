"""The inspectors' advice agrees with their figures, and does what it says when it is followed."""

import re

import numpy as np
import pytest

import scenes
import voxlens as vx
from widget_user import enter, words

INSPECTORS = ("ProbeInspector", "LoadFactorInspector")


def figure(pattern, said):
    return float(re.search(pattern.replace("#", r"(\d+\.\d+)"), said)[1])


def filled(keys, **options):
    table = vx.HashSet(len(keys), np.int32, 3, **options)
    table.insert(keys)
    return table


@pytest.fixture
def world(rng):
    world = vx.VoxelMap(0.2)
    world.add(10 * rng.random((30_000, 3)))
    world.remove_far([0, 0, 0], 7)
    return world


@pytest.mark.parametrize("count", [3, 7, 20, 60, 300])
def test_the_advised_load_agrees_with_the_table_shown(keys, count, monkeypatch):
    monkeypatch.setattr("voxlens.widgets._load.LoadFactorInspector._draw", lambda _: None)
    inspector = vx.widgets.LoadFactorInspector(keys[:count])
    for hundredths in range(5, 96, 2):
        inspector.load_factor = hundredths / 100
        said, is_fast = inspector.summary, inspector.stats.mean_miss_probes <= 3
        if "Fill to" not in said:
            assert is_fast
            assert "even in the fullest table" in said
            continue
        fullest = figure("Fill to #", said)
        assert (figure("At load #", said) <= fullest) == is_fast
        inspector.load_factor = fullest
        assert inspector.stats.mean_miss_probes <= 3


def test_a_share_of_less_than_one_key_erases_nothing(keys):
    inspector = vx.widgets.LoadFactorInspector(keys[:60])
    advised = figure("Fill to #", words(inspector))
    enter(inspector, "Then erase", 1)
    assert "Nothing is erased, since 1% of 60 keys is less than one" in words(inspector)
    assert figure("Fill to #", words(inspector)) == advised


def test_no_limit_is_made_up_for_keys_that_cannot_fill_a_slab(keys):
    inspector = vx.widgets.LoadFactorInspector(keys[:5])
    enter(inspector, "Layout", "slab")
    assert "within 1.5 probes even in the fullest table" in words(inspector)


def test_a_hash_that_no_load_saves(keys):
    inspector = vx.widgets.LoadFactorInspector(filled(keys[:400] << 16, hash="spatial"))
    assert "Even the least load does not keep a miss within 3" in words(inspector)
    enter(inspector, "Hash", "default")
    assert "Fill to" in words(inspector)
    assert "with the spatial hash" in words(inspector)


@pytest.mark.parametrize("name", INSPECTORS)
def test_a_map_and_its_table_get_no_call_that_they_lack(world, name):
    for given in (world, world.table):
        inspector = getattr(vx.widgets, name)(given)
        assert "tombstones" in inspector.summary
        if name == "LoadFactorInspector":
            inspector.erased = 0.5
        assert not re.search("rehash|max_load_factor", inspector.summary)
    inspector = getattr(vx.widgets, name)(world.table.clone())
    if name == "LoadFactorInspector":
        inspector.erased = 0.5
    assert "rehash()" in inspector.summary


def test_a_map_is_read_again_and_clears_its_tombstones_as_the_page_says(world, rng):
    inspector = vx.widgets.ProbeInspector(world)
    assert inspector.stats == world.table.stats()
    assert "a map clears them itself as it fills" in inspector.summary
    world.add(20 + 10 * rng.random((20_000, 3)))
    inspector.refresh()
    assert (inspector.stats.size, inspector.stats.tombstones) == (len(world.table), 0)


@pytest.mark.parametrize("name", INSPECTORS)
def test_an_empty_map_or_volume(name):
    for empty in vx.VoxelMap(1), vx.TSDFVolume(1):
        assert getattr(vx.widgets, name)(empty).stats.size == 0


@pytest.mark.parametrize("name", INSPECTORS)
def test_a_volume_and_its_table_get_no_call_that_they_lack(name):
    volume = vx.TSDFVolume(0.02)
    volume.add_points(scenes.sweep_of(scenes.Room(), (0, 0, 0), 2000), (0, 0, 0))
    for given in volume, volume.table:
        inspector = getattr(vx.widgets, name)(given)
        assert inspector.stats.size
        assert not re.search("rehash|max_load_factor|voxelize", inspector.summary)


def test_a_volume_is_read_again():
    volume = vx.TSDFVolume(0.05)
    inspector = vx.widgets.ProbeInspector(volume)
    volume.add_depth(np.full(scenes.SHAPE, 2.0), scenes.INTRINSICS, np.eye(4))
    inspector.refresh()
    assert inspector.stats.size
    assert inspector.stats == volume.table.stats()


def test_the_words_and_the_chart_have_one_ideal_mean(world):
    inspector = vx.widgets.ProbeInspector(world)
    legend = " ".join(inspector._histogram._figure.axes[0].get_legend_handles_labels()[1])
    assert figure("ideal hash, mean #", legend) == figure(
        "ideal hash.*? takes #", inspector.summary
    )


@pytest.mark.parametrize(
    ("name", "options", "erased"),
    [
        ("ProbeInspector", {"auto_rehash": False}, 3000),
        ("ProbeInspector", {"max_load_factor": 0.9}, 0),
        ("ProbeInspector", {"max_load_factor": 8, "layout": "slab"}, 0),
        ("LoadFactorInspector", {"max_load_factor": 0.9}, 0),
    ],
)
def test_the_advised_call_gives_the_promised_misses(keys, name, options, erased):
    table = filled(keys, **options)
    table.erase(keys[:erased])
    before, said = table.stats().mean_miss_probes, getattr(vx.widgets, name)(table).summary
    load, promised = re.search(
        r"rehash\((?:max_load_factor=(.+))?\) it takes (\S+\d)", said
    ).groups()
    table.rehash(max_load_factor=load and float(load))
    assert f"{table.stats().mean_miss_probes:.2f}" == promised
    assert float(promised) < before / 1.25


def test_a_full_table_whose_misses_are_quick_gets_no_advice():
    table = vx.HashSet(768, np.int64, 1, hash="spatial", max_load_factor=0.8)
    table.insert(np.flatnonzero(np.arange(1024) % 4)[:, None])
    assert table.load_factor() == 0.75
    assert table.stats().mean_miss_probes < 3
    assert "max_load_factor" not in vx.widgets.ProbeInspector(table).summary


def test_a_better_hash_is_named_where_it_can_be_chosen(keys):
    grid = vx.voxelize(16.0 * keys, 1, hash="spatial")
    better = vx.voxelize(16.0 * keys, 1).table.stats().mean_hit_probes
    for given in (grid, grid.table):
        said = vx.widgets.ProbeInspector(given).summary
        assert f"use hash='default' in voxelize, and a hit takes {better:.2f}" in said
    dashboard = vx.explore(16.0 * keys, 1)
    enter(dashboard, "Hash", "spatial")
    assert f"choose default under Hash, and a hit takes {better:.2f}" in dashboard.probes.summary
