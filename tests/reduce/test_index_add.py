import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reference
import voxlens as vx
from clouds import LAYOUTS
from reference import assert_same

either_way = pytest.mark.parametrize("deterministic", [True, False], ids=["ordered", "atomic"])


def whole(rng, shape, dtype="f4"):
    """Small whole numbers, which add up exactly in any order."""
    return rng.integers(-9, 10, shape, np.int8).astype(dtype)


def check(device, dst, index, src, axis=0, deterministic=True):
    expected = reference.index_add(dst, index, src, axis)
    out = vx.index_add(dst, index, src, axis=axis, deterministic=deterministic, device=device)
    assert out is dst
    assert_same(dst, expected)


@either_way
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
def test_every_column_of_every_row_is_added(device, rng, deterministic, dtype):
    for columns in (1, 2, 3, 4, 8, 15, 16, 17, 32, 70):
        dst, src = whole(rng, (90, columns), dtype), whole(rng, (1100, columns), dtype)
        check(device, dst, rng.integers(5, 80, 1100), src, 0, deterministic)


@given(
    seed=st.integers(0, 2**32),
    shape=st.lists(st.integers(1, 5), min_size=1, max_size=5),
    count=st.integers(0, 150),
    dtype=st.sampled_from(["f4", "f8", "i4", "i8"]),
    deterministic=st.booleans(),
)
def test_any_rank_and_axis(device, seed, shape, count, dtype, deterministic):
    rng = np.random.default_rng(seed)
    for axis in range(-len(shape), len(shape)):
        of_src = list(shape)
        of_src[axis] = count
        index = rng.integers(shape[axis], size=count)
        check(
            device, whole(rng, shape, dtype), index, whole(rng, of_src, dtype), axis, deterministic
        )


@either_way
@pytest.mark.parametrize("rows", [1, 7, 1000, 70_000, 1_200_000])
@pytest.mark.parametrize("element", [(), (3,)])
def test_few_and_many_destinations(device, rng, deterministic, rows, element):
    dst, src = whole(rng, (rows, *element)), whole(rng, (140_000, *element))
    check(device, dst, rng.integers(rows, size=140_000), src, 0, deterministic)


@pytest.mark.parametrize("length", [64, 4096, 262_144])
@pytest.mark.parametrize("lead", [0, 1, 63])
def test_long_groups_at_any_alignment(device, rng, length, lead):
    index = np.repeat(np.arange(5), [lead, length, length - 1, length + 1, 2])
    check(device, whole(rng, 5), rng.permutation(index), whole(rng, len(index)))


@pytest.mark.parametrize(("rows", "columns"), [(3, 1), (5000, 3), (500, 32)])
def test_the_same_bits_every_time(device, rng, rows, columns):
    src = rng.normal(size=(150_000 // columns, columns)).astype(np.float32)
    index = rng.integers(rows, size=len(src))
    empty = np.zeros((rows, columns), np.float32)
    runs = [vx.index_add(empty.copy(), index, src, device=device) for _ in range(20)]
    assert len({run.tobytes() for run in runs}) == 1
    np.testing.assert_allclose(
        runs[0], reference.index_add(empty.astype(float), index, src), atol=0.02
    )


@either_way
@pytest.mark.parametrize("bad", [5, -1, 2**32, -(2**63)])
@pytest.mark.parametrize(("count", "position"), [(1, 0), (9, 8), (70_001, 70_000), (70_001, 12)])
def test_an_index_out_of_range_changes_nothing(device, rng, deterministic, bad, count, position):
    dst, index = np.arange(5.0), rng.integers(5, size=count)
    index[position] = bad
    with pytest.raises(IndexError, match=rf"index\[{position}\] is {bad}, but dst has 5 rows"):
        vx.index_add(dst, index, np.ones(count), deterministic=deterministic, device=device)
    assert_same(dst, np.arange(5.0))


@either_way
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_indices_of_any_integer_dtype(device, rng, deterministic, dtype):
    index = rng.integers(100, size=300).astype(dtype)
    check(device, whole(rng, 100), index, whole(rng, 300), 0, deterministic)
    index[3] = np.iinfo(dtype).max
    with pytest.raises(IndexError, match=rf"index\[3\] is {index[3]},"):
        vx.index_add(np.zeros(100), index, np.ones(300), deterministic=deterministic, device=device)


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "read-only"])
@pytest.mark.parametrize("axis", [0, 1])
def test_any_layout(device, rng, layout, axis):
    arrays = whole(rng, (6, 6)), rng.integers(6, size=6), whole(rng, (6, 6))
    check(device, *map(LAYOUTS[layout], arrays), axis)


def test_memory_between_the_cells_of_a_strided_dst_is_left_alone(device):
    base = np.zeros((6, 4))
    vx.index_add(base[::2, 1:3], [2, 0], np.broadcast_to(1.0, (2, 2)), device=device)
    assert np.argwhere(base).tolist() == [[0, 1], [0, 2], [4, 1], [4, 2]]


@either_way
@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a, a),
        lambda a: (a[:-1], a[1:]),
        lambda a: (a, a[::-1]),
        lambda a: (a[::-1], a),
        lambda a: (a, a.T),
    ],
    ids=["same", "shifted", "reversed src", "reversed dst", "transposed"],
)
def test_src_may_overlap_dst(device, rng, deterministic, views):
    dst, src = views(whole(rng, (200, 200)))
    check(device, dst, rng.integers(len(dst), size=len(src)), src, 0, deterministic)


def test_a_dst_whose_cells_share_memory_is_refused(device):
    windows = np.lib.stride_tricks.sliding_window_view(np.zeros(4), 2, writeable=True)
    with pytest.raises(ValueError, match=r"dst.*share memory"):
        vx.index_add(windows, [0, 1], np.ones((2, 2)), device=device)


def test_many_strided_axes(device, rng):
    check(device, whole(rng, (2,) * 10).T, np.array([1, 1]), whole(rng, (2,) * 10), axis=3)


@either_way
def test_index_may_be_dst(device, rng, deterministic):
    dst = rng.integers(3000, size=3000)
    check(device, dst, dst, np.full(3000, 10**9), 0, deterministic)


@either_way
@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_integers_are_exact_and_wrap_as_in_numpy(device, rng, deterministic, dtype):
    src = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 500, dtype)
    check(device, np.zeros(4, dtype), rng.integers(4, size=500), src, 0, deterministic)


@either_way
def test_non_finite_values_stay_in_their_rows(device, deterministic):
    src = np.float32([np.nan, 1, np.inf, 2, 3])
    check(device, np.zeros(4, "f4"), np.array([0, 0, 1, 1, 2]), src, 0, deterministic)


@pytest.mark.parametrize(
    ("of_dst", "of_src"), [("f4", "f8"), ("f8", "f2"), ("f4", "i8"), ("i4", "i8"), ("i8", "?")]
)
def test_src_is_converted(device, rng, of_dst, of_src):
    check(device, whole(rng, 5, of_dst), rng.integers(5, size=40), whole(rng, 40, of_src))


@either_way
def test_nothing_to_add(device, deterministic):
    for dst, index, src in [
        (np.ones(3), [], []),
        (np.ones((0, 2)), [], np.ones((0, 2))),
        (np.ones((3, 0)), [1], np.ones((1, 0))),
    ]:
        assert (
            vx.index_add(dst, index, src, deterministic=deterministic, device=device) == 1
        ).all()
    with pytest.raises(IndexError, match="index"):
        vx.index_add(np.ones(0), [0], [1], deterministic=deterministic, device=device)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"dst": [0, 0, 0]}, TypeError, "dst is a list"),
        ({"dst": np.zeros(3, "u1")}, TypeError, "dst is uint8"),
        ({"dst": np.zeros(())}, ValueError, "dst"),
        ({"dst": LAYOUTS["read-only"](np.zeros(3))}, ValueError, "dst is read-only"),
        ({"index": [0.0, 1.0]}, TypeError, "index.*float64"),
        ({"index": [True, False]}, TypeError, "index.*bool"),
        ({"index": [[0, 1]]}, ValueError, "index"),
        ({"src": [1, 2, 3]}, ValueError, r"src.*\(3,\).*\(2,\)"),
        ({"src": [0.5, 1]}, TypeError, "src.*float64.*int32"),
        ({"src": [1, 2**40]}, ValueError, r"src\[1\] is 1099511627776"),
        ({"axis": 1}, ValueError, "axis is 1"),
    ],
)
def test_bad_arguments(device, change, error, message):
    arguments = {"dst": np.zeros(3, "i4"), "index": [0, 1], "src": [1, 2], **change}
    with pytest.raises(error, match=message):
        vx.index_add(**arguments, device=device)
    assert not np.any(arguments["dst"])
