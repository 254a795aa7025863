"""Ctrl-C ends a long call early, and waits for a change that must be finished."""

import signal

import numpy as np
import pytest

import voxlens as vx
from interrupts import is_interrupted, sweep
from voxlens.runtime import Call, interruptible, whole_change


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def test_a_change_is_finished_and_the_interrupt_raised_after():
    steps, handler = [], signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt), whole_change():
        press_ctrl_c()
        with whole_change():
            steps.append("inner")
        steps.append("outer")
    assert steps == ["inner", "outer"]
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_second_interrupt_does_not_break_the_clean_up():
    steps = []
    with pytest.raises(KeyboardInterrupt), whole_change():
        try:
            with interruptible():
                press_ctrl_c()
                steps.append("went on")
        except KeyboardInterrupt:
            press_ctrl_c()
            steps.append("cleaned up")
    assert steps == ["cleaned up"]


@pytest.fixture
def two_threads(monkeypatch):
    """A kernel hears of Ctrl-C every 0.2 s. On many cores it would be done by then."""
    monkeypatch.setattr("voxlens.runtime._call.loader_threads", lambda: 2)


LONG_CALLS = {
    "search": lambda points, device: vx.knn(points, points, 256, device=device),
    "furthest_points": lambda points, device: vx.ops.furthest_point_sampling(
        points[None], len(points), device=device
    ),
}


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("kernel", LONG_CALLS)
def test_a_long_kernel_is_left_unfinished(device, kernel, rng, monkeypatch):
    if device._gpu_schedule:
        pytest.skip("only a CPU's own schedule pauses")
    points, run, outcomes = rng.random((400_000, 3), np.float32), Call.run, []

    def run_until_interrupted(call, launcher, *arguments):
        if launcher.__name__ != kernel:
            return run(call, launcher, *arguments)
        out = getattr(arguments[-1], "indices", arguments[-1]).numpy()
        out.fill(-7)
        assert is_interrupted(lambda: run(call, launcher, *arguments), 0.01)
        outcomes.append((out == -7).any())

    monkeypatch.setattr(Call, "run", run_until_interrupted)
    LONG_CALLS[kernel](points, device)
    assert outcomes == [True]


@pytest.mark.parametrize("strided", [False, True])
def test_index_add_is_whole_or_absent(device, rng, strided):
    index, src = rng.integers(500, size=200_000), np.ones((200_000, 3), np.float32)
    counts = np.bincount(index)[:, None]
    for dst in sweep(
        lambda: np.zeros((500, 3 + strided), np.float32)[:, :3],
        lambda dst: vx.index_add(dst, index, src, device=device),
        10,
    ):
        assert not dst.any() or (dst == counts).all()


NEIGHBORHOODS = {
    "describe_nearest": lambda points, device: vx.normals(points, 256, device=device),
    "describe_within": lambda points, device: vx.normals(points, None, radius=0.4, device=device),
    "measure_change": lambda points, device: vx.m3c2(points, points, 0.2, device=device),
    "cluster": lambda points, device: vx.cluster(points, 0.2, 20_000, device=device),
    "thin": lambda points, device: vx.thin(points, 0.01, device=device),
}


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("kernel", NEIGHBORHOODS)
def test_a_neighborhood_kernel_is_left_unfinished(device, kernel, rng, monkeypatch):
    if device._gpu_schedule:
        pytest.skip("only a CPU's own schedule pauses")
    points, run, unwritten = rng.random((1_000_000, 3), np.float32), Call.run, []

    def run_until_interrupted(call, launcher, *arguments):
        if launcher.__name__ != kernel:
            return run(call, launcher, *arguments)
        out = arguments[-1]
        out = getattr(out, "normals", out).numpy()
        out.fill(-7)
        assert is_interrupted(lambda: run(call, launcher, *arguments), 0.001)
        unwritten.append((out == -7).mean())
        return 0

    monkeypatch.setattr(Call, "run", run_until_interrupted)
    NEIGHBORHOODS[kernel](points, device)
    assert unwritten[0] > 0.9
