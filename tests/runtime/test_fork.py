"""Each runs in an interpreter of its own, so that a child that hangs fails only its test."""

import textwrap

import pytest

PRELUDE = """
import multiprocessing, threading
import numpy as np
import operations
import voxlens as vx
from reference import assert_same

def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    assert child.exitcode == 0

def refused(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except vx.DeviceError as error:
        return "fork" in str(error)
    return False
"""


@pytest.fixture
def check(python, device):
    if device.is_cpu and device._gpu_schedule:
        pytest.skip("a name cannot ask for the GPU schedules")
    return lambda program: python(PRELUDE + textwrap.dedent(program), VOXLENS_DEVICE=str(device))


def test_a_child_computes_on_the_host_and_the_parent_goes_on(check):
    check("""
        def everything():
            for name in operations.OPERATIONS:
                operations.assert_as_on_host(name, operations.run(name))

        everything()
        parents = vx.voxelize([[0, 0]], 1).device

        def child():
            everything()
            assert str(vx.voxelize([[0, 0]], 1).device) == "host"
            if parents.backend != "host":
                assert [str(device) for device in vx.devices()] == ["host"]
                assert refused(vx.voxelize, [[0, 0]], 1, device=parents)
                assert refused(vx.voxelize, [[0, 0]], 1, device=str(parents))
                assert str(vx.voxelize([[0, 0]], 1, device="cpu").device) == "host"
            in_child(everything)

        in_child(child)
        everything()
    """)


def test_a_child_uses_what_its_parent_built(check):
    check("""
        points, wider = operations.arguments("knn")
        wider = wider.astype(float)

        def build():
            return vx.voxelize(points, 1), vx.NeighborIndex(points)

        def use(grid, index):
            blended = grid.interpolate(grid.pool(points))
            found = *index.knn(wider, 5), *index.radius(points, 0.2)
            return blended, grid.keys, grid.neighbors(), *found

        used, fresh = build(), build()
        expected = use(*used)

        def child():
            global used, fresh
            if used[0].device.is_cpu:
                assert_same(use(*used), expected)
                assert_same(use(*fresh), expected)
            else:
                assert refused(use, *fresh)
            del used, fresh
            vx.empty_cache("host")

        in_child(child)
        assert_same(use(*fresh), expected)
    """)


def test_forking_while_another_thread_is_in_a_call(check):
    check("""
        def job():
            operations.assert_as_on_host("grid methods", operations.run("grid methods"))

        def keep_busy():
            while not done.is_set():
                job()

        job()
        done = threading.Event()
        busy = threading.Thread(target=keep_busy, daemon=True)
        busy.start()
        for _ in range(10):
            in_child(job)
        done.set()
        busy.join()
    """)
