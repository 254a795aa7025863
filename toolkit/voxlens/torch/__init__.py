"""PyTorch operators with derivatives of any order, in any mode. See [PyTorch](pytorch.md).

Where a description names another function, the operator has that function's arguments, result and
errors. Results are tensors on the device of the first tensor passed, and gradients have the same
bits on every run. float16 and bfloat16 are summed in float32.
"""

# ruff: noqa: E402
from voxlens.runtime import require

require("torch", "torch")  # first, so that a missing PyTorch is reported with how to install it

# The names that are not in `__all__` are for voxlens.compat.
from voxlens.torch._arguments import working_dtype as working_dtype
from voxlens.torch._balls import edges_within as edges_within
from voxlens.torch._balls import pairs_at_once as pairs_at_once
from voxlens.torch._balls import spaced_within as spaced_within
from voxlens.torch._chamfer import chamfer
from voxlens.torch._convolution import convolve as convolve
from voxlens.torch._convolution import sparse_conv
from voxlens.torch._fixed_maps import mark_as_fixed as mark_as_fixed
from voxlens.torch._internals import is_transformed as is_transformed
from voxlens.torch._internals import outside_transforms as outside_transforms
from voxlens.torch._interpolation import interpolate
from voxlens.torch._neighbors import first_within, furthest_points, knn
from voxlens.torch._pointnet import (
    ball_query,
    furthest_point_sampling,
    three_interpolate,
    three_interpolate_grad,
    three_nn,
)
from voxlens.torch._reductions import gather, index_add, index_reduce, segment_reduce
from voxlens.torch._voxels import pool, unpool

__all__ = [
    "ball_query",
    "chamfer",
    "first_within",
    "furthest_point_sampling",
    "furthest_points",
    "gather",
    "index_add",
    "index_reduce",
    "interpolate",
    "knn",
    "pool",
    "segment_reduce",
    "sparse_conv",
    "three_interpolate",
    "three_interpolate_grad",
    "three_nn",
    "unpool",
]
