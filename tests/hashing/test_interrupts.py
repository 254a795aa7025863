"""After Ctrl-C, a change to a table has been made whole or not at all."""

import numpy as np
import pytest

import voxlens as vx
from interrupts import sweep

COUNT = 6000
KEYS = np.random.default_rng(0).permutation(12 * COUNT).reshape(-1, 3).astype(np.int32)
OLD, FEW, MANY = KEYS[:COUNT], KEYS[COUNT // 2 : COUNT * 3 // 2], KEYS[COUNT // 2 :]

CHANGES = {
    "insert": lambda table: table.insert(FEW, FEW[:, 1]),
    "insert and grow": lambda table: table.insert(MANY, MANY[:, 1]),
    "activate": lambda table: table.activate(FEW),
    "accumulate": lambda table: table.accumulate(FEW),
    "erase": lambda table: table.erase(FEW),
    "assign": lambda table: table.assign(np.arange(COUNT), FEW[:, 2]),
    "reserve": lambda table: table.reserve(8 * COUNT),
    "rehash": lambda table: table.rehash(max_load_factor=0.25),
    "clear": lambda table: table.clear(),
}


def state(table):
    """All that it says of itself, and what one more insert makes of it."""
    seen = len(table), table.capacity(), table.max_load_factor, table.items(), table.find(KEYS)
    occupied = np.count_nonzero(table.slot_states() == 1)
    rows = table.insert(KEYS, KEYS[:, 2])
    return np.concatenate([seen[:3], [occupied], *map(np.ravel, (*seen[3], *seen[4], *rows))])


@pytest.mark.parametrize("layout", ["linear", "slab"])
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_at_any_moment(device, layout, change):
    table = vx.HashMap(2 * COUNT, np.int32, 3, np.int32, (), device, layout=layout)
    table.insert(OLD, OLD[:, 0])
    changed = table.clone()
    change(changed)
    absent, whole = state(table.clone()), state(changed)
    for interrupted in sweep(table.clone, change, 20):
        found = state(interrupted)
        assert np.array_equal(found, absent) or np.array_equal(found, whole)
