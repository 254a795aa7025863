"""Inputs get their values late, on a side stream. Work on any other stream would read zeros."""

import numpy as np
import pytest

import operations
import voxlens as vx

DELAY = 100_000_000  # cycles: far longer than any of these calls takes


def arrive_late(library, arrays):
    """Zeros, and a function that queues a long wait and then the real values."""
    real = [library.put(array) for array in arrays]
    late = [library.put(np.zeros_like(array)) for array in arrays]

    def send():
        library.keep_stream_busy(DELAY)
        for to, source in zip(late, real, strict=True):
            to[...] = source

    return late, send


@pytest.mark.parametrize("name", operations.OPERATIONS)
@pytest.mark.parametrize("where", [None, "host"])
def test_work_follows_the_current_stream(library, name, where):
    late, send = arrive_late(library, operations.arguments(name))
    with library.side_stream():
        # Loading a kernel or growing a pool may wait for the whole device, and hide a race.
        operations.run(name, library.put, where)
        send()
        results = [library.get(array) for array in operations.call(name, late, where)]
    operations.assert_as_on_host(name, results)


def test_an_index_built_on_one_stream_serves_another(library):
    points, queries = operations.arguments("knn")
    (late,), send = arrive_late(library, [points])
    asked = library.put(queries)
    operations.run("knn", library.put)
    with library.side_stream():
        send()
        index = vx.NeighborIndex(late)
        with library.side_stream(wait=False):
            results = [library.get(array) for array in index.knn(asked, 3)]
    operations.assert_as_on_host("knn", results)


def test_a_table_sees_pending_writes_to_its_view(library, gpu):
    table = vx.HashMap(4, np.int32, 1, np.float32, 1, gpu, array_type=library.name)
    table.activate(np.arange(4, dtype=np.int32))
    view = table.value_tensor()
    with library.side_stream():
        view += 1
        table.items()
        library.keep_stream_busy(DELAY)
        view += 1
        assert library.get(table.items()[1]).ravel().tolist() == [2] * 4


def test_a_second_library_on_its_own_stream_is_waited_for(library):
    other = pytest.importorskip("cupy" if library.name == "torch" else "torch")
    points, queries = operations.arguments("knn")
    first = other.asarray(points, **({} if library.name == "torch" else {"device": "cuda:0"}))
    (late,), send = arrive_late(library, [queries])
    with library.side_stream():
        vx.knn(first, late, 3)
        send()
        results = [vx.asarray(array, "host") for array in vx.knn(first, late, 3)]
    operations.assert_as_on_host("knn", results)


def test_an_index_built_on_the_default_stream_serves_another(library):
    points, queries = operations.arguments("knn")
    (late,), send = arrive_late(library, [points])
    asked = library.put(queries)
    operations.run("knn", library.put)
    send()
    index = vx.NeighborIndex(late)
    with library.side_stream(wait=False):
        results = [library.get(array) for array in index.knn(asked, 3)]
    operations.assert_as_on_host("knn", results)
