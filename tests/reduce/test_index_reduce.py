import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import reference
import voxlens as vx
from clouds import LAYOUTS
from reference import assert_same

REDUCTIONS = ("sum", "mean", "min", "max", "first", "mode")
INTEGERS = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")
every_reduction = pytest.mark.parametrize("reduce", REDUCTIONS)


def check(device, src, index, size=None, deterministic=True, **options):
    found = vx.index_reduce(src, index, size, deterministic=deterministic, device=device, **options)
    expected = reference.index_reduce(src, np.asarray(index), size, **options)
    if options.get("reduce") == "mean":
        assert_allclose(found, expected, rtol=4 * np.finfo(expected.dtype).eps, strict=True)
    else:
        assert_same(found, expected)


@every_reduction
@pytest.mark.parametrize("dtype", ["?", *INTEGERS, "f2", "f4", "f8"])
def test_every_dtype(device, rng, reduce, dtype):
    src = rng.integers(0 if dtype[0] == "u" else -5, 6, (400, 3)).astype(dtype)
    check(device, src, rng.choice([2, 3, 5, 8, 13], 400), 16, reduce=reduce, fill=1)


@pytest.mark.parametrize("reduce", ["sum", "min", "max", "first", "mode"])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_whole_range_of_each_integer(device, rng, reduce, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    src = rng.choice(
        np.array([least, least + 1, most // 2, most // 2 + 1, most - 1, most], dtype), 90
    )
    check(device, src, rng.integers(30, size=90), reduce=reduce)


@pytest.mark.parametrize("reduce", ["min", "max"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u8"])
@pytest.mark.parametrize("size", [40, 70_000])
def test_extremes_of_many_rows_into_few_or_many_destinations(device, rng, reduce, dtype, size):
    rare = [np.nan, np.inf, -np.inf] if dtype[0] == "f" else [np.iinfo(dtype).min] * 900
    src, index = rng.integers(1, 2**24, 100_000).astype(dtype), rng.integers(size, size=100_000)
    src[: len(rare)] = rare
    expected = np.full(size + 1, 5, dtype)
    expected[index] = src
    with np.errstate(invalid="ignore"):
        {"min": np.minimum, "max": np.maximum}[reduce].at(expected, index, src)
    found = vx.index_reduce(src, index, size + 1, reduce=reduce, fill=5, device=device)
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("reduce", ["sum", "mean", "first"])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_numbers(device, rng, reduce, dtype):
    src = (rng.integers(9, size=(60, 2)) + 1j * rng.integers(9, size=(60, 2))).astype(dtype)
    check(device, src, rng.integers(5, size=60), 7, reduce=reduce, fill=1 + 2j)


@given(
    seed=st.integers(0, 2**32),
    shape=st.lists(st.integers(1, 6), min_size=1, max_size=4),
    reduce=st.sampled_from(REDUCTIONS),
    dtype=st.sampled_from(["u1", "i8", "f4", "f8"]),
    deterministic=st.booleans(),
)
def test_any_rank_and_axis(device, seed, shape, reduce, dtype, deterministic):
    rng = np.random.default_rng(seed)
    src = rng.integers(4, size=shape).astype(dtype)
    for axis in range(-len(shape), len(shape)):
        index = rng.integers(4, size=shape[axis])
        check(device, src, index, None, deterministic, reduce=reduce, axis=axis)


@every_reduction
@pytest.mark.parametrize("length", [64, 4096, 262_144])
def test_long_groups(device, rng, reduce, length):
    index = rng.permutation(np.repeat([0, 1, 3, 4], [length, 3, length + 70, 1]))
    check(device, rng.integers(10**6, size=len(index)), index, reduce=reduce, fill=-1)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize("columns", [1, 2, 3, 16, 33])
def test_enough_rows_for_every_thread(device, rng, reduce, columns):
    src = rng.integers(1000, size=(300_000 // columns, columns)).astype(np.float32)
    check(device, src, rng.integers(3, 60, len(src)), reduce=reduce, fill=np.nan)


@pytest.mark.parametrize(
    "make",
    [
        lambda rng, n: np.full(n, 1000.1),
        lambda rng, n: 5e6 + rng.random(n),
        lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-20, 20, n),
        lambda rng, n: rng.uniform(2e38, 3e38, n),
        lambda rng, n: rng.uniform(1e-38, 2e-38, n),
    ],
    ids=["constant", "offset", "mixed", "huge", "tiny"],
)
def test_float32_means_do_not_drift(device, rng, make):
    src = make(rng, 600_000).astype(np.float32)
    mean = vx.index_reduce(src, np.zeros(len(src), int), reduce="mean", device=device)
    assert abs(float(mean[0]) - src.mean(dtype=float)) <= 1e-6 * float(np.abs(src).max())


@every_reduction
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_non_finite_values(device, reduce, dtype):
    src = np.array([1, np.nan, 2, np.inf, 1, -np.inf, -np.inf, np.nan, np.nan, 3, 4], dtype)
    check(device, src, [0, 0, 0, 1, 1, 2, 2, 3, 3, 3, 4], reduce=reduce)


def test_mode_ties_go_to_the_smallest_and_both_zeros_are_one_value(device):
    src, index = [6, 2, 6, 2, 1, -1.5, 0.0, -0.0, -3], [0, 0, 0, 0, 1, 1, 2, 2, 2]
    assert vx.index_reduce(src, index, reduce="mode", device=device).tolist() == [2, -1.5, 0]


@every_reduction
def test_empty(device, reduce):
    none = np.empty((0, 2), np.float32)
    assert_same(vx.index_reduce(none, [], reduce=reduce, device=device), none)
    filled = vx.index_reduce(none, [], 3, reduce=reduce, fill=7, device=device)
    assert_same(filled, np.full((3, 2), 7, np.float32))
    assert vx.index_reduce(none.T, [0, 4], reduce=reduce, device=device).shape == (5, 0)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(device, rng, layout):
    src, index = rng.integers(4, size=(30, 3)), rng.integers(5, size=30)
    for reduce in REDUCTIONS:
        found = vx.index_reduce(*map(LAYOUTS[layout], (src, index)), reduce=reduce, device=device)
        assert_same(found, vx.index_reduce(src, index, reduce=reduce, device=device))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"size": 2}, IndexError, r"index\[1\] is 2.*size is 2"),
        ({"size": 2, "deterministic": False}, IndexError, r"index\[1\] is 2"),
        ({"index": [0, -1]}, IndexError, r"index\[1\] is -1"),
        ({"index": [0]}, ValueError, "index has 1 entries"),
        ({"size": -1}, ValueError, "size is -1"),
        ({"size": 2**31}, ValueError, "size is 2147483648"),
        ({"reduce": "variance"}, ValueError, "reduce is 'variance'.*'mode'"),
        ({"fill": np.nan}, ValueError, "fill is nan"),
        ({"fill": 0.5}, ValueError, "fill is 0.5"),
        ({"fill": "0"}, TypeError, "fill"),
        ({"axis": -2}, ValueError, "axis is -2"),
        ({"src": [1j, 2j], "reduce": "max"}, TypeError, "complex"),
    ],
)
def test_bad_arguments(device, change, error, message):
    with pytest.raises(error, match=message):
        vx.index_reduce(**{"src": [1, 2], "index": [0, 2], **change}, device=device)


@pytest.mark.parametrize("fill", [1e300, np.complex64(1j)])
def test_a_fill_that_float32_cannot_hold(fill):
    with pytest.raises(ValueError, match="fill"):
        vx.index_reduce(np.float32([1]), [1], fill=fill)
