"""A frame or a sweep is added whole or not at all."""

import hashlib
import itertools
import multiprocessing
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import voxlens as vx
from allocations import failures_of_each_array, failures_under_limits
from interrupts import sweep
from volume.support import (
    Voxels,
    add_frame,
    add_sweep,
    add_wall,
    answers,
    differences,
    entries,
    example,
)
from voxlens.runtime import Call

# Each is how views are added, those that came before, and the one to add. A view is its number,
# and whether it has colours.
STORIES = {
    "the first frame": (add_frame, [], (0, True)),
    "a frame that fits": (add_frame, [(0, True), (2, True)], (0, True)),
    "a frame that grows the table": (add_frame, [(0, True)], (2, False)),
    "the first colours": (add_frame, [(0, False), (2, False)], (0, True)),
    "the first colours grow the table": (add_frame, [(0, False)], (2, True)),
    "a sweep with the first colours grows the table": (add_sweep, [(0, False)], (2, True)),
}


def state(volume):
    return hashlib.sha256(pickle.dumps(volume)).hexdigest()


@pytest.fixture(params=STORIES)
def story(request, device):
    """What makes a volume, what changes it, and its state before and after."""
    add, earlier, last = STORIES[request.param]

    def make():
        volume = vx.TSDFVolume(0.04, device=device)
        for view in earlier:
            add(volume, *view)
        return volume

    def change(volume):
        add(volume, *last)

    change(changed := make())
    capacities = [entries(volume)["voxlens_options"][0] for volume in (make(), changed)]
    assert (capacities[1] > capacities[0]) == ("grow" in request.param or not earlier)
    return make, change, state(make()), state(changed)


def test_under_every_limit(device, story):
    make, change, before, after = story
    volume, failures = make(), 0
    for _ in failures_under_limits(device, lambda: change(volume)):
        failures += 1
        assert state(volume) == before
    assert failures > 3 and state(volume) == after


def test_when_any_one_allocation_fails(story, monkeypatch):
    make, change, before, after = story
    volume, failing = make(), 0
    for _ in failures_of_each_array(monkeypatch, lambda: change(volume)):
        failing += 1
        assert state(volume) == before
    assert failing > 3 and state(volume) == after


@pytest.mark.parametrize("mishap", ["no memory", "Ctrl-C"])
def test_a_mishap_after_each_kernel(device, story, mishap, monkeypatch):
    make, change, before, after = story
    volume, run = make(), Call.run

    def run_and_count(call, *arguments):
        result = run(call, *arguments)
        if next(kernels) == last:
            if mishap == "Ctrl-C":
                signal.raise_signal(signal.SIGINT)
            else:
                vx.set_memory_limit(0, device)
        return result

    for last in itertools.count():  # noqa: B007
        kernels, failed = itertools.count(), False
        try:
            with monkeypatch.context() as patch:
                patch.setattr(Call, "run", run_and_count)
                change(volume)
        except (MemoryError, KeyboardInterrupt):
            failed = True
        finally:
            vx.set_memory_limit(None, device)
        if not failed:
            break
        if state(volume) != before:
            assert mishap == "Ctrl-C" and state(volume) == after
            volume = make()
    assert last > 3 and state(volume) == after
    assert mishap != "Ctrl-C" or next(kernels) == last, "an interrupt was lost"


def test_ctrl_c_at_any_moment(story):
    make, change, before, after = story
    for volume in sweep(make, change, 6):
        if state(volume) == before:
            change(volume)
        assert state(volume) == after


def test_threads_that_add_and_look_see_only_whole_frames(device):
    volume = vx.TSDFVolume(0.05, device=device)

    def add_and_look(number):
        add_wall(volume, 1.01, 200 if number % 3 == 2 else None)
        add_wall(volume, 2.01 + number)  # so that the table grows meanwhile
        voxels = Voxels.of(volume)
        weights = voxels.weights[voxels.keys[:, 2] < 4]
        return len(set(weights.ravel()) - {0}), volume.distance([[0, 0, 1]]).item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(add_and_look, range(12))) == [(1, pytest.approx(0.01, abs=1e-4))] * 12
    depths = np.unique(volume.mesh(1).vertices[:, 2].round(2))
    assert len(depths) == 13 and Voxels.of(volume).weights.max() == 12


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_goes_on_with_its_own_copy(device):
    if not device.is_cpu:
        pytest.skip("a forked child cannot read a GPU's memory")
    volume, twin = example(device), example(device)
    before = entries(volume)

    def go_on(each):
        add_frame(each, 3, colored=True)
        add_sweep(each, 0)
        return len(each.table), answers(each)["distances"]

    def child():
        # It computes on the host, so its last places may differ.
        size, distances = go_on(volume)
        assert size == expected[0]
        assert np.isclose(distances, expected[1], rtol=0, atol=1e-4, equal_nan=True).mean() > 0.99

    expected = go_on(twin)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0 and not differences(entries(volume), before)
