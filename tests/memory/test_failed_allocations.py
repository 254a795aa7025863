"""A MemoryError at any allocation of any method leaves the table as it was."""

import itertools

import numpy as np
import pytest

import voxlens as vx
from allocations import failures_under_limits
from hashing.support import contents, keys_of, snapshot
from voxlens.runtime._call import Call

FEW, MANY = keys_of(np.r_[390:450, 440:460]), keys_of(np.r_[300:1500, 1400:1600])


def values_for(keys):
    return [keys[:, 0].astype(np.int64), keys.astype(np.float64)]


CHANGES = {
    "insert": lambda table: table.insert(FEW.astype(np.int64), values_for(FEW)),
    "insert and grow": lambda table: table.insert(MANY, values_for(MANY)),
    "activate": lambda table: table.activate(FEW),
    "accumulate": lambda table: table.accumulate(FEW),
    "accumulate and grow": lambda table: table.accumulate(MANY, MANY, reduce="max", i=1),
    "erase": lambda table: table.erase(MANY),
    "assign": lambda table: table.assign(np.arange(80) * 2 + 1, values_for(FEW), FEW[:, 0] > 0),
    "reserve": lambda table: table.reserve(5000),
    "rehash": lambda table: table.rehash(max_load_factor=0.25),
    "clear": lambda table: table.clear(),
    "clone": lambda table: table.clone(),
}


def filled(device, layout, holes):
    table = vx.HashMap(500, np.int32, 3, [np.int16, np.float32], [(), 3], device, layout=layout)
    keys = keys_of(np.arange(400))
    table.insert(keys, values_for(keys))
    if holes:
        table.erase(keys[:60:2])
    return table


@pytest.mark.parametrize("holes", [False, True], ids=["dense", "holes"])
@pytest.mark.parametrize("layout", ["linear", "slab"])
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_under_every_limit(device, layout, holes, change):
    table, twin = filled(device, layout, holes), filled(device, layout, holes)
    before, failures = snapshot(table), 0
    for _ in failures_under_limits(device, lambda: change(table)):
        failures += 1
        np.testing.assert_equal(snapshot(table), before)
    assert failures
    change(twin)
    np.testing.assert_equal(contents(table), contents(twin))


@pytest.mark.parametrize("holes", [False, True], ids=["dense", "holes"])
@pytest.mark.parametrize("layout", ["linear", "slab"])
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_when_memory_runs_out_after_every_kernel(device, layout, holes, change, monkeypatch):
    """A fixed limit only stops allocations that set a new peak. This stops the later ones too."""
    table, twin = filled(device, layout, holes), filled(device, layout, holes)
    before, run = contents(table), Call.run
    kernels_left = 0

    def run_and_count(call, *arguments):
        nonlocal kernels_left
        result = run(call, *arguments)
        kernels_left -= 1
        if kernels_left == 0:
            vx.set_memory_limit(0, device)
        return result

    monkeypatch.setattr(Call, "run", run_and_count)
    for kernels in itertools.count(1):
        kernels_left = kernels
        try:
            change(table)
            break
        except MemoryError:
            pass
        finally:
            kernels_left = 0
            vx.set_memory_limit(None, device)
        np.testing.assert_equal(contents(table), before)
    change(twin)
    np.testing.assert_equal(contents(table), contents(twin))
    assert np.count_nonzero(table.slot_states() == 1) == len(table)
