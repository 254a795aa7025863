"""Errors name their argument, and change nothing."""

import numpy as np
import pytest

import voxlens as vx
from hashing.support import keys_of, snapshot

NEW = keys_of([7, 8])
A, B = np.ones(2, np.uint8), np.ones((2, 2, 3), np.float32)
TOO_LONG = np.broadcast_to(NEW[0], (2**31, 3))

CALLS = [
    (ValueError, r"keys has shape \(3, 2\); expected \(n, 3\)", lambda t: t.find(NEW.T)),
    (ValueError, r"keys has shape \(3,\)", lambda t: t.erase(NEW[0])),
    (ValueError, r"keys has shape \(\)", lambda t: t.activate(5)),
    (ValueError, "keys is not an array", lambda t: t.activate([[1, 2, 3], [4]])),
    (ValueError, "keys has 2147483648 rows", lambda t: t.activate(TOO_LONG)),
    (TypeError, "keys has dtype float64", lambda t: t.activate(NEW.astype(float))),
    (TypeError, "keys has dtype bool", lambda t: t.activate(NEW > 0)),
    (TypeError, "keys has dtype object", lambda t: t.find(None)),
    (ValueError, r"keys\[0, 2\] is 2147483648", lambda t: t.activate([[1, 2, 2**31]])),
    (ValueError, f"is {2**64 - 1}", lambda t: t.activate(np.full((1, 3), 2**64 - 1, np.uint64))),
    (TypeError, "needs values", lambda t: t.insert(NEW)),
    (ValueError, "one array, but the table has 2", lambda t: t.insert(NEW, A)),
    (ValueError, "3 arrays, but the table has 2", lambda t: t.insert(NEW, [A, B, B])),
    (ValueError, r"values\[1\] has shape \(1, 2, 3\)", lambda t: t.insert(NEW, [A, B[:1]])),
    (ValueError, r"values\[1\] has shape \(2, 3, 2\)", lambda t: t.insert(NEW, [A, B.mT])),
    (TypeError, r"values\[0\] has dtype float64", lambda t: t.insert(NEW, [A / 2, B])),
    (ValueError, "is 256, but .* uint8", lambda t: t.insert(NEW, [[1, 256], B])),
    (ValueError, "reduce is 'mean'", lambda t: t.accumulate(NEW, reduce="mean")),
    (IndexError, "i is 2", lambda t: t.accumulate(NEW, i=2)),
    (ValueError, r"values has shape \(3,\)", lambda t: t.accumulate(NEW, [1, 2, 3])),
    (ValueError, "is -1, but .* uint8", lambda t: t.accumulate(NEW, -1)),
    (IndexError, r"rows\[1\] is 1,", lambda t: t.assign([0, 1], [A, B])),
    (IndexError, r"rows\[1\] is -1,", lambda t: t.assign([-1, -1], [A, B], [False, True])),
    (IndexError, r"rows\[0\] is 4,", lambda t: t.items([4])),
    (IndexError, f"is {2**32},", lambda t: t.items([2**32])),
    (TypeError, r"values\[1\] has dtype complex", lambda t: t.assign([0, 2], [A, B * 1j])),
    (TypeError, "rows has dtype float64", lambda t: t.items([0.0])),
    (TypeError, "mask has dtype int64", lambda t: t.items([0], [1])),
    (ValueError, r"mask has shape \(1,\)", lambda t: t.items([0, 2], [True])),
    (IndexError, "i is -1", lambda t: t.value_tensor(-1)),
    (ValueError, "n is -1", lambda t: t.reserve(-1)),
    (ValueError, "max_load_factor is 9", lambda t: t.rehash(max_load_factor=9)),
    (MemoryError, "buckets", lambda t: t.rehash(max_load_factor=1e-12)),
    (ValueError, r"key has shape \(2, 3\)", lambda t: t.trace(NEW)),
    (ValueError, r"key has shape \(2,\)", lambda t: (1, 2) in t),
    (TypeError, "path is None", lambda t: t.save()),
    (TypeError, "path is 3", lambda t: t.load(3)),
    (vx.DeviceError, "cuda:99", lambda t: t.cuda(99)),
]


def test_a_call_that_raises_changes_nothing(where):
    table = vx.HashMap(4, np.int32, 3, [np.uint8, np.float32], [(), (2, 3)], **where)
    table.activate(keys_of(range(4)))
    table.erase(keys_of([1]))
    before = snapshot(table)
    for error, message, call in CALLS:
        with pytest.raises(error, match=message):
            call(table)
        np.testing.assert_equal(snapshot(table), before, message)


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (ValueError, {"init_capacity": -1}),
        (ValueError, {"init_capacity": 2**31}),
        (TypeError, {"init_capacity": 1.5}),
        (TypeError, {"key_dtype": np.float32}),
        (TypeError, {"key_dtype": np.uint32}),
        (TypeError, {"key_dtype": np.int8}),
        (ValueError, {"key_element_shape": 0}),
        (ValueError, {"key_element_shape": (3, 3)}),
        (ValueError, {"key_element_shape": 4, "hash": "spatial"}),
        (TypeError, {"value_dtype": None}),
        (TypeError, {"value_dtype": object}),
        (TypeError, {"value_dtype": "U3"}),
        (ValueError, {"value_dtype": [], "value_element_shape": []}),
        (ValueError, {"value_dtype": [int] * 17, "value_element_shape": [1] * 17}),
        (ValueError, {"value_element_shape": [1], "value_dtype": [int, int]}),
        (TypeError, {"value_element_shape": None}),
        (ValueError, {"layout": "cuckoo"}),
        (ValueError, {"hash": "md5"}),
        (ValueError, {"max_load_factor": 0}),
        (ValueError, {"max_load_factor": 0.96}),
        (ValueError, {"max_load_factor": float("nan")}),
        (ValueError, {"max_load_factor": 8.1, "layout": "slab"}),
        (ValueError, {"array_type": "jax"}),
        (vx.DeviceError, {"device": "abacus"}),
    ],
    ids=str,
)
def test_the_constructor_names_what_is_wrong(error, arguments):
    good = {"init_capacity": 4, "key_dtype": np.int32, "key_element_shape": 3}
    with pytest.raises(error, match=next(iter(arguments))):
        vx.HashMap(**{**good, "value_dtype": int, "value_element_shape": 1, **arguments})


@pytest.mark.parametrize(
    ("error", "keys", "hash"),
    [
        (TypeError, [[0.5]], "default"),
        (ValueError, [[0] * 9], "default"),
        (ValueError, [[0] * 4], "spatial"),
        (ValueError, 5, "default"),
        (ValueError, np.uint64([2**63]), "default"),
    ],
)
def test_hash_keys_refuses_what_a_table_would(error, keys, hash):
    with pytest.raises(error, match="keys"):
        vx.hash_keys(keys, hash)
