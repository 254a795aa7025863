"""Random sequences of every changing method, against a Python dict."""

import itertools
import pickle

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import voxlens as vx
from hashing.support import on_host

POOL = 160
seeds = st.integers(0, 2**16)
sizes = st.sampled_from([0, 1, 2, 5, 17, 60, 200])


class TableAndDict(RuleBasedStateMachine):
    def __init__(self, where):
        super().__init__()
        self.where, self.rows, self.values = where, {}, {}

    @initialize(
        dtype=st.sampled_from([np.int16, np.int32, np.int64]),
        columns=st.integers(1, 8),
        hash=st.sampled_from(["default", "open3d", "spatial"]),
        auto_rehash=st.booleans(),
        load=st.sampled_from([0, 1, 2]),
        capacity=st.sampled_from([0, 1, 7, 30, 121, 400]),
    )
    def make(self, dtype, columns, hash, auto_rehash, load, capacity):
        columns = columns % 3 + 1 if hash == "spatial" else columns
        loads = {"linear": (0.95, 0.5, 0.1), "slab": (8, 0.75, 2)}[self.where["layout"]]
        options = {"hash": hash, "auto_rehash": auto_rehash, "max_load_factor": loads[load]}
        self.table = vx.HashMap(capacity, dtype, columns, np.int64, (), **self.where, **options)
        limits = np.iinfo(dtype)
        edges = [0, -1, -2, 1, limits.min, limits.max]
        self.pool = np.random.default_rng(0).choice(edges, (POOL, columns)).astype(dtype)
        self.pool[POOL // 4 :, -1] = np.arange(POOL - POOL // 4)

    def batch(self, seed, size):
        rng = np.random.default_rng(seed)
        keys = self.pool[rng.integers(0, POOL, size)]
        return keys, list(map(tuple, keys.tolist())), rng.integers(-99, 99, size)

    def enter(self, names, values):
        taken = set(self.rows.values())
        free = (row for row in itertools.count() if row not in taken)
        inserted = []
        for name, value in zip(names, values, strict=True):
            inserted.append(name not in self.rows)
            if inserted[-1]:
                self.rows[name], self.values[name] = next(free), value
        return [self.rows[name] for name in names], inserted

    @rule(seed=seeds, size=sizes)
    def insert(self, seed, size):
        keys, names, values = self.batch(seed, size)
        np.testing.assert_equal(self.table.insert(keys, values), self.enter(names, values))

    @rule(seed=seeds, size=sizes)
    def activate(self, seed, size):
        keys, names, _ = self.batch(seed, size)
        np.testing.assert_equal(self.table.activate(keys), self.enter(names, [0] * size))

    @rule(seed=seeds, size=sizes, reduce=st.sampled_from(["sum", "min", "max"]))
    def accumulate(self, seed, size, reduce):
        keys, names, values = self.batch(seed, size)
        rows, inserted = self.enter(names, values)
        combine = {"sum": sum, "min": min, "max": max}[reduce]
        for name, value, new in zip(names, values, inserted, strict=True):
            if not new:
                self.values[name] = combine([self.values[name], value])
        assert self.table.accumulate(keys, values, reduce=reduce).tolist() == rows

    @rule(seed=seeds, size=sizes)
    def erase(self, seed, size):
        keys, names, _ = self.batch(seed, size)
        erased = [self.rows.pop(name, None) is not None for name in names]
        assert self.table.erase(keys).tolist() == erased

    @rule(seed=seeds, size=sizes)
    def replace(self, seed, size):
        self.erase(seed, size)
        self.insert(seed + 1, size)

    @rule(seed=seeds, size=sizes)
    def assign(self, seed, size):
        keys, names, values = self.batch(seed, size)
        rows, found = self.table.find(keys)
        self.table.assign(rows, values, found)
        self.values.update(zip(names, values, strict=True))

    @precondition(lambda self: self.rows)
    @rule(how=st.sampled_from(["rehash", "reserve", "clone", "pickle", "clear"]))
    def rebuild(self, how):
        if how == "rehash":
            self.table.rehash()
        elif how == "reserve":
            self.table.reserve(self.table.capacity() + 3)
        elif how == "clone":
            self.table = self.table.clone()
        elif how == "pickle":
            self.table = pickle.loads(pickle.dumps(self.table)).to(self.where["device"])
        else:
            self.table.clear()
            self.rows.clear()

    @invariant()
    def agree(self):
        rows = [self.rows.get(name, -1) for name in map(tuple, self.pool.tolist())]
        np.testing.assert_equal(self.table.find(self.pool), (rows, np.array(rows) >= 0))
        by_row = sorted(self.rows, key=self.rows.get)
        keys, values = self.table.items()
        assert list(map(tuple, keys.tolist())) == by_row
        assert values.tolist() == [self.values[name] for name in by_row]
        assert self.table.active_buf_indices().tolist() == sorted(self.rows.values())
        assert len(self.table) == len(self.rows) <= self.table.capacity()
        assert self.table.load_factor() <= self.table.max_load_factor
        states = np.bincount(on_host(self.table.slot_states()), minlength=3)
        assert states[1] == len(self.rows)
        assert states[0] > 0 or self.table.layout == "slab"

    def teardown(self):
        if hasattr(self, "table"):
            assert self.table.stats().tombstones == np.count_nonzero(self.table.slot_states() == 2)


def test_a_table_behaves_as_a_dict(where):
    run_state_machine_as_test(
        lambda: TableAndDict(where), settings=settings(max_examples=40, stateful_step_count=20)
    )
