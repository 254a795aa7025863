"""BlockTable, on which the voxel map and the accumulator are built, against a dict."""

import itertools
import multiprocessing
import pickle
from functools import partial

import numpy as np
import pytest

from allocations import failures_of_each_array
from interrupts import sweep
from voxlens.hashing import BlockTable, Element, Options
from voxlens.runtime import Array, Call

COLUMNS = {"block": Element(np.dtype(np.float32), (2, 3)), "visits": Element(np.dtype("i4"), ())}


class PlainTable:
    """Each key has its row, the block of its first occurrence, and the batches that named it."""

    def __init__(self):
        self.entries = {}

    def insert(self, keys, blocks):
        taken = {row for row, _, _ in self.entries.values()}
        unused_rows = (row for row in itertools.count() if row not in taken)
        keys = list(map(tuple, keys.tolist()))
        for key, block in zip(keys, blocks.tolist(), strict=True):
            if key not in self.entries:
                self.entries[key] = next(unused_rows), block, 0
        for key in set(keys):
            row, block, visits = self.entries[key]
            self.entries[key] = row, block, visits + 1
        return [self.entries[key][0] for key in keys]

    def remove(self, rows):
        self.entries = {key: each for key, each in self.entries.items() if each[0] not in rows}


def batch(rng, count, span):
    return rng.integers(-span, span, (count, 2)), rng.random((count, 2, 3), np.float32)


def insert(call, table, keys, blocks):
    """As `PlainTable.insert`. The visits are counted by a prepared change."""

    def count_visit(grown, rows):
        column = grown.column("visits")
        visits = call.constant(call.read(call.gather(column, rows)) + 1)
        return [partial(call.copy_rows, column, rows, visits, None)]

    rows = table.insert(call, call.constant(keys), {"block": call.constant(blocks)}, count_visit)
    return call.read(rows).tolist()


def contents(call, table):
    """As `PlainTable.entries`. It also checks that a search finds every key in its row."""
    rows = table.rows_in_use(call)
    keys = call.gather(table.keys(), rows)
    found_rows, found = table.find(call, keys)
    assert call.read(found).all() and len(table) == len(rows)
    assert np.array_equal(call.read(found_rows), call.read(rows))
    columns = [rows, *(call.gather(table.column(name), rows) for name in COLUMNS)]
    values = zip(*(call.read(column).tolist() for column in columns), strict=True)
    return dict(zip(map(tuple, call.read(keys).tolist()), values, strict=True))


def filled(call, holes):
    """A table with room for a few more keys. `holes` leaves free rows and tombstones in it."""
    table = BlockTable.empty(call, 2, COLUMNS, capacity=400)
    insert(call, table, *batch(np.random.default_rng(0), 400, 12))
    if holes:
        table.remove(call, call.constant(np.arange(0, 90, 3), np.int32))
    return table


def test_it_follows_a_dict_through_growth_and_removal(device, rng):
    call, plain = Call(device), PlainTable()
    table = BlockTable.empty(call, 2, COLUMNS)
    for count, span in [(0, 1), (5, 1), (300, 8), (40, 8), (2000, 30), (0, 1), (900, 30)]:
        keys, blocks = batch(rng, count, span)
        assert insert(call, table, keys, blocks) == plain.insert(keys, blocks)
        assert contents(call, table) == plain.entries

        in_use = call.read(table.rows_in_use(call))
        gone = rng.permutation(in_use)[: len(in_use) // 3]
        table.remove(call, call.constant(gone))
        plain.remove(set(gone.tolist()))
        assert contents(call, table) == plain.entries

        rows, found = map(call.read, table.find(call, call.constant(keys)))
        expected = [plain.entries.get(key, [-1])[0] for key in map(tuple, keys.tolist())]
        assert rows.tolist() == expected and np.array_equal(found, rows >= 0)


def test_a_reused_row_starts_from_zeros(device):
    call = Call(device)
    table = filled(call, holes=True)
    rows = table.insert(call, call.constant([[100, 100]]))
    assert call.read(rows).tolist() == [0]
    assert contents(call, table)[100, 100] == (0, [[0, 0, 0], [0, 0, 0]], 0)


CHANGES = {
    "insert": lambda call, table: insert(call, table, *batch(np.random.default_rng(1), 60, 14)),
    "grow": lambda call, table: insert(call, table, *batch(np.random.default_rng(1), 3000, 40)),
    "remove": lambda call, table: table.remove(call, call.constant(range(100, 200), np.int32)),
}
every_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
with_and_without_holes = pytest.mark.parametrize("holes", [False, True], ids=["dense", "holes"])


@with_and_without_holes
@pytest.mark.parametrize("count", [60, 3000])
def test_an_error_in_prepare_adds_no_key(device, rng, holes, count):
    call = Call(device)
    table = filled(call, holes)
    before, keys = contents(call, table), call.constant(batch(rng, count, 40)[0] + 100)

    def refuse(grown, rows):
        assert len(grown) > len(table)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        table.insert(call, keys, prepare=refuse)
    assert contents(call, table) == before
    assert not call.read(table.find(call, keys)[1]).any()


@with_and_without_holes
@every_change
def test_a_failure_of_any_allocation_changes_nothing(device, holes, change, monkeypatch):
    call = Call(device)
    table, twin = filled(call, holes), filled(call, holes)
    before, failing = contents(call, table), 0
    for _ in failures_of_each_array(monkeypatch, lambda: change(call, table)):
        failing += 1
        assert contents(call, table) == before
    assert failing > 0
    change(call, twin)
    assert contents(call, table) == contents(call, twin)


@with_and_without_holes
@every_change
def test_ctrl_c_leaves_all_of_a_change_or_none(device, holes, change):
    call = Call(device)
    untouched, changed = filled(call, holes), filled(call, holes)
    change(call, changed)
    before, after = contents(call, untouched), contents(call, changed)
    for table in sweep(partial(filled, call, holes), partial(change, call), 12):
        if contents(call, table) == before:
            change(call, table)
        assert contents(call, table) == after


def test_entries_carry_a_table_to_another_device(device, rng):
    here, host = Call(device), Call("host")
    table = filled(here, holes=True)
    entries = pickle.loads(pickle.dumps(table.entries(here)))
    moved, more = BlockTable.from_entries(host, entries, COLUMNS), batch(rng, 200, 20)
    assert contents(host, moved) == contents(here, table)
    assert insert(host, moved, *more) == insert(here, table, *more)
    with pytest.raises(ValueError, match="2 value arrays; expected 1"):
        BlockTable.from_entries(host, entries, ["block"])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_goes_on_with_its_own_copy(device):
    if not device.is_cpu:
        pytest.skip("a forked child cannot read a GPU's memory")
    call = Call(device)
    table, twin = filled(call, holes=True), filled(call, holes=True)
    CHANGES["grow"](call, twin)
    before, after = contents(call, table), contents(call, twin)

    def go_on():
        in_child = Call.on(device)
        CHANGES["grow"](in_child, table)
        assert contents(in_child, table) == after

    child = multiprocessing.get_context("fork").Process(target=go_on)
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
    assert contents(call, table) == before


def test_a_replaced_column_keeps_its_dtype_as_the_table_grows(device):
    call = Call(device)
    table = BlockTable.empty(call, 1, {"name": Element(np.dtype("S1"), ())})
    table.insert(call, call.constant([[7]]), {"name": call.constant([b"a"])})
    table.replace_column(call, "name", Array.from_numpy(np.array([b"ash"])))
    table.insert(call, call.constant([[8], [7]]), {"name": call.constant([b"oak", b"elm"])})
    assert call.read(table.column("name")).tolist() == [b"ash", b"oak"]


@with_and_without_holes
def test_an_added_column_is_zeros_in_old_rows_and_in_new_ones(device, rng, holes):
    call, extra = Call(device), Element(np.dtype(np.int32), (5,))
    table, twin = filled(call, holes), filled(call, holes)
    call.fill(call.empty((400, 5), np.int32), 7)  # so that the pool hands out used memory
    wider = table.with_column(call, "extra", extra)
    assert wider.has_column("extra") and wider.has_column("block")
    assert not table.has_column("extra") and contents(call, table) == contents(call, wider)
    for count, span in (0, 1), (20, 14), (3000, 40):
        more = batch(rng, count, span)
        assert insert(call, wider, *more) == insert(call, twin, *more)
        assert contents(call, wider) == contents(call, twin)
        added = call.read(call.gather(wider.column("extra"), wider.rows_in_use(call)))
        assert added.shape == (len(twin), 5) and not added.any()


@pytest.mark.parametrize(
    ("factor", "expected"), [(None, [200, 200, 400, 1000]), (1.25, [125, 156, 201, 1000])]
)
def test_the_capacity_grows_by_its_factor_or_to_what_is_needed(device, factor, expected):
    call, capacities = Call(device), []
    table = BlockTable.empty(call, 1, COLUMNS, capacity=100)
    if factor:
        table.grow_by(factor)
    for size in 101, 126, 201, 1000:
        table.insert(call, call.constant(np.arange(size)[:, None]))
        capacities.append(table.entries(call)["voxlens_options"][0])
    assert capacities == expected


def test_a_copied_key_set_has_the_slots_of_that_moment(device):
    call = Call(device)
    table = filled(call, holes=True)
    before, keys = contents(call, table), table.key_set(call, copy=True)
    CHANGES["remove"](call, table)
    assert keys.find(list(before))[0].tolist() == [row for row, _, _ in before.values()]
    assert keys.stats().tombstones == 30
    with pytest.raises(ValueError, match="clone"):
        keys.clear()


def test_distinct_keys_keep_their_positions(device, layout):
    call, keys = Call(device), np.arange(300).reshape(100, 3)
    options = Options.checked(layout, "default", None, True)
    table = BlockTable.of_distinct_keys(call, call.constant(keys), options)
    shared = table.key_set(call, copy=False)
    assert shared.layout == layout and shared.find(keys)[0].tolist() == list(range(100))
