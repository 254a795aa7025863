"""A sparse convolution's products on a CPU, for float32 layers of few channels.

With few channels, copying rows together for a matrix library takes as long as multiplying them.
These kernels multiply them where they lie, and give the same bits for any number of threads.
"""

from typing import Any

import numpy as np

from voxlens.runtime import Array, Call, choose_device, describe, describe_integers, kernels
from voxlens.voxels._neighbor_maps import listed, take_map


def convolve_rows(
    features: Any, weight: Any, bias: Any, neighbors: Any, *, device: Any = None
) -> Any:
    """The weight and the bias, which may be None, must have whole `PRODUCT_COLUMNS`."""
    rows, matrices = describe(features, "features"), describe(weight, "weight")
    call = Call(_cpu(device), rows)
    entries = take_map(call, describe_integers(neighbors, "neighbors"), len(rows))
    start = None if bias is None else call.take(describe(bias, "bias"))
    out = call.result((entries.rows, matrices.shape[2]), np.float32)
    arguments = _float_rows(call, rows), call.take(matrices), start, entries
    call.run(kernels.convolve_rows, *arguments, _float_rows(call, out))
    return call.give(out)


def outer_products(features: Any, grad: Any, neighbors: Any, *, device: Any = None) -> Any:
    """Return the weight's gradient over each of some blocks of rows: (blocks, K, in, out).

    `grad` must have whole `PRODUCT_COLUMNS`, and `features` a multiple of four columns.
    """
    rows, grads = describe(features, "features"), describe(grad, "grad")
    call = Call(_cpu(device), rows)
    entries = take_map(call, describe_integers(neighbors, "neighbors"), len(rows))
    lists = listed(call, entries, len(rows), min(entries.rows, max(entries.rows // 256, 4096)))
    blocks = -(-entries.rows // lists.length)
    sums = call.result((blocks, entries.offsets, rows.columns, grads.columns), np.float32)
    factors = _float_rows(call, rows), _float_rows(call, grads)
    call.run(kernels.sum_outer_products, *factors, lists, blocks * entries.offsets, sums)
    return call.give(sums)


def _cpu(device: Any) -> Any:
    call = Call(device)
    return choose_device("cpu") if call.gpu_schedule else call.device


def _float_rows(call: Call, array: Array) -> kernels.FloatRows:
    return kernels.FloatRows(call.take(array), len(array), array.columns)
