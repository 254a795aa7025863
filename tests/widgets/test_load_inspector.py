import re
import timeit

import numpy as np
import pytest

import voxlens as vx
from widget_user import control, enter, pictures, words


@pytest.mark.parametrize(("layout", "load"), [("linear", 0.83), ("slab", 2.5)])
def test_stats_are_those_of_a_real_table_of_a_prefix(keys, device, layout, load):
    inspector = vx.widgets.LoadFactorInspector(keys, device=device)
    inspector.layout_name, inspector.hash_name, inspector.load_factor = layout, "spatial", load
    stats = inspector.stats
    assert stats.load_factor == pytest.approx(load, abs=0.005)
    assert len(keys) / 2 < stats.size <= len(keys)
    table = vx.HashSet(stats.size, np.int32, 3, layout=layout, hash="spatial", max_load_factor=load)
    table.insert(keys[: stats.size])
    assert stats.mean_hit_probes == table.stats().mean_hit_probes
    assert f"a hit takes {stats.mean_hit_probes:.2f} probes" in words(inspector)
    assert f"the first {stats.size:,} of 3,375" in words(inspector, "note")


def test_controls_and_traits_follow_each_other(keys):
    inspector = vx.widgets.LoadFactorInspector(keys)
    before, seen = pictures(inspector), []
    inspector.observe(lambda change: seen.append(change.new.load_factor), "stats")
    enter(inspector, "Load factor", 0.75)
    assert seen == [0.75]
    assert all(old != new for old, new in zip(before, pictures(inspector), strict=True))
    enter(inspector, "Layout", "slab")
    inspector.load_factor = 6
    assert control(inspector, "Load factor").value == 6
    enter(inspector, "Layout", "linear")
    assert inspector.load_factor == control(inspector, "Load factor").value == 0.95
    assert not control(inspector, "Load factor").continuous_update
    assert not words(inspector, "message")


def test_erasing_leaves_misses_as_long_as_they_were(keys):
    inspector = vx.widgets.LoadFactorInspector(keys)
    inspector.load_factor = 0.8
    full = inspector.stats
    inspector.erased = 0.5
    assert inspector.stats.tombstones == full.size // 2
    assert inspector.stats.mean_miss_probes == full.mean_miss_probes
    assert f"{full.size // 2:,} tombstones" in words(inspector)
    inspector.layout_name = "slab"
    assert "no tombstones" in words(inspector)


def test_the_users_table_is_only_read_and_refresh_reads_it_again(keys):
    table = vx.HashMap(4000, np.int32, 3, np.float32, 1, hash="open3d", auto_rehash=False)
    table.activate(keys[:2000])
    table.erase(keys[:100])
    stats, slots = table.stats(), table.slot_states()
    inspector = vx.widgets.LoadFactorInspector(table)
    assert (inspector.hash_name, inspector.load_factor) == ("open3d", 0.23)
    inspector.load_factor, inspector.erased = 0.9, 0.3
    assert table.stats() == stats
    np.testing.assert_array_equal(table.slot_states(), slots)
    table.activate(keys)
    inspector.refresh()
    assert "of 3,375" in words(inspector, "note")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("load_factor", 0.96),
        ("load_factor", np.nan),
        ("erased", -1),
        ("layout_name", "cuckoo"),
        ("hash_name", "md5"),
    ],
)
def test_a_bad_value_changes_nothing(keys, name, value):
    inspector = vx.widgets.LoadFactorInspector(keys[:100])
    before = getattr(inspector, name), inspector.stats
    with pytest.raises(ValueError, match=f"{name} is"):
        setattr(inspector, name, value)
    assert (getattr(inspector, name), inspector.stats) == before


def test_a_hash_too_weak_for_the_keys_is_a_message():
    inspector = vx.widgets.LoadFactorInspector(np.arange(20_000) << 32)
    enter(inspector, "Hash", "spatial")
    assert "collide under hash 'spatial'" in words(inspector, "message")
    assert inspector.hash_name == control(inspector, "Hash").value == "default"


def test_keys_that_are_too_slow_at_the_old_load_lower_it():
    table = vx.HashSet(1 << 15, np.int64, 1, hash="spatial")
    inspector = vx.widgets.LoadFactorInspector(table)
    inspector.load_factor = 0.95
    table.insert(np.arange(15_600) << 12)
    inspector.refresh()
    assert "collide" in words(inspector, "message")
    assert inspector.stats.load_factor == pytest.approx(inspector.load_factor, abs=0.01)


@pytest.mark.parametrize("count", [0, 1, 5])
def test_hardly_any_keys(keys, count):
    inspector = vx.widgets.LoadFactorInspector(keys[:count])
    inspector.layout_name = "slab"
    assert inspector.stats.size == count


def test_words_curves_and_marks_are_of_the_same_erased_tables(keys):
    inspector = vx.widgets.LoadFactorInspector(keys)
    inspector.load_factor = 0.9
    enter(inspector, "Then erase", 90)
    stats = inspector.stats
    assert inspector.erased == 0.9
    ideal_hit = (1 + 1 / (1 - stats.occupancy)) / 2
    assert f"an ideal hash: {ideal_hit:.2f}" in words(inspector)
    assert f"{stats.nbytes / stats.size:.0f} bytes a key" in words(inspector)
    curve, mark = inspector._memory._figure.axes[0].lines
    assert [mark.get_xdata()[0], stats.nbytes / stats.size] in curve.get_xydata().tolist()
    assert curve.get_ydata().min() > 100  # all were erased from, not the chosen one alone
    lines = {line.get_label(): line for line in inspector._probes._figure.axes[0].lines}
    assert lines["chosen load"].get_xydata()[0].tolist() in lines["hit"].get_xydata().tolist()


@pytest.mark.parametrize(("layout", "limit"), [("linear", 3), ("slab", 1.5)])
def test_the_advice_is_right_to_the_sliders_step(keys, layout, limit):
    inspector = vx.widgets.LoadFactorInspector(keys)
    inspector.layout_name = layout
    inspector.load_factor = float(re.search(r"Fill to (\S+)", words(inspector))[1])
    assert inspector.stats.mean_miss_probes <= limit
    inspector.load_factor = round(inspector.load_factor + 0.01, 2)
    assert inspector.stats.mean_miss_probes > limit


def test_speed_has_a_spread_and_can_be_measured_again(keys, monkeypatch):
    monkeypatch.setattr(timeit, "repeat", lambda *_, **__: [0.04, 0.01, 0.02])
    inspector = vx.widgets.LoadFactorInspector(keys)
    monkeypatch.setattr(timeit, "repeat", lambda *_, **__: [0.004, 0.001, 0.002])
    control(inspector, "Measure again").click()
    ax = inspector._speed._figure.axes[0]
    assert set(ax.lines[0].get_ydata()) == {20}
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {10, 40}
