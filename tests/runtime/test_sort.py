import numpy as np
import pytest

from voxlens.runtime import Call, kernels


@pytest.mark.parametrize("sort", [kernels.sort_pairs, kernels.sort_pairs_portably])
@pytest.mark.parametrize(
    ("count", "bits"),
    [(0, 8), (2, 1), (2047, 8), (2048, 9), (4097, 32), (30_000, 3), (1_100_000, 17)],
)
def test_the_sort_is_stable(device, rng, sort, count, bits):
    keys, call = rng.integers(2**bits, size=count, dtype=np.uint32), Call(device)
    keys[::7] = 2**bits - 1
    pairs = kernels.Pairs(call.constant(keys.copy()), call.iota(count))
    spare = kernels.Pairs(*(call.empty((count,), array.dtype) for array in pairs))
    found = spare if call.run(sort, count, bits, pairs, spare) else pairs
    assert np.array_equal(call.read(found.keys), np.sort(keys))
    assert np.array_equal(call.read(found.values), np.argsort(keys, kind="stable"))
