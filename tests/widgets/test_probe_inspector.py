import numpy as np
import pytest

import voxlens as vx
from widget_user import control, enter, markup, words


def filled(keys, device=None, **options):
    table = vx.HashSet(len(keys), np.int32, 3, device, **options)
    table.insert(keys)
    return table


@pytest.mark.parametrize(("layout", "load"), [("linear", 0.9), ("slab", 4)])
def test_traces_are_the_tables_own(keys, device, layout, load):
    table = filled(keys, device, layout=layout, max_load_factor=load)
    inspector = vx.widgets.ProbeInspector(table)
    assert inspector.stats == table.stats()
    assert len(inspector.trace) == table.stats().max_probes
    inspector.key = keys[5]
    assert inspector.trace == table.trace(keys[5])
    control(inspector, "An absent key").click()
    assert inspector.key not in table
    assert inspector.trace == table.trace(inspector.key)
    assert f"absent, which takes {len(inspector.trace)} probe" in words(inspector)


def test_a_search_is_told_step_by_step():
    keys = np.arange(1, 6)[:, None] << 8  # all with one home
    table = vx.HashSet(8, np.int64, 1, hash="spatial", auto_rehash=False)
    for key in keys:
        table.insert([key])
    table.erase(keys[1:2])
    inspector = vx.widgets.ProbeInspector(table)
    enter(inspector, "Key", "(1024)")
    assert "found in 4 probes" in words(inspector)
    assert "cluster of 5 used slots" in words(inspector)
    assert "passes 2 other keys and 1 tombstone" in words(inspector)
    assert markup(inspector, "table").count("<tr>") == 1 + 4
    control(inspector, "5 probes").click()
    assert inspector.key == (1280,)


@pytest.mark.parametrize("typed", ["", "1, 2", "1.5 2 3", "a b c", "9999999999 0 0", "<b>"])
def test_a_bad_key_is_a_message(keys, typed):
    inspector = vx.widgets.ProbeInspector(keys[:50])
    key = inspector.key
    enter(inspector, "Key", typed)
    assert words(inspector, "message").startswith("Key")
    assert "<b>" not in markup(inspector, "message")
    assert inspector.key == key
    enter(inspector, "Key", "1 -2, 3")
    assert inspector.key == (1, -2, 3)
    assert not words(inspector, "message")


def test_refresh_reads_a_changed_table(keys):
    table = filled(keys[:0])
    inspector = vx.widgets.ProbeInspector(table)
    inspector.key = keys[0]
    table.insert(keys)
    assert inspector.stats.size == 0
    inspector.refresh()
    assert inspector.stats.size == len(keys)
    assert inspector.trace[-1].key_matched


def test_an_open3d_table_is_a_rebuild_that_says_so(keys):
    pytest.importorskip("open3d")
    theirs = filled(keys).to_open3d()
    assert vx.widgets.ProbeInspector(theirs).stats.size == len(keys)
    for inspector in (vx.widgets.ProbeInspector, vx.widgets.LoadFactorInspector):
        assert "rebuild" in words(inspector(theirs), "note")


def test_what_is_neither_table_nor_keys_is_refused():
    with pytest.raises(TypeError, match="table_grid_or_keys has dtype float64"):
        vx.widgets.ProbeInspector(np.zeros((4, 3)))


def test_the_summary_advises_against_a_hash_only_where_it_clusters(keys):
    for hash, clusters in (("default", False), ("spatial", True)):
        table = vx.HashSet(len(keys), np.int32, 3, hash=hash)
        table.insert(16 * keys)
        summary = vx.widgets.ProbeInspector(table).summary
        assert f"A hit takes {table.stats().mean_hit_probes:.2f} probes" in summary
        assert ("use hash='default'" in summary) == clusters
