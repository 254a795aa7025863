"""A short cut for `index_add` of a few float32 rows on an NVIDIA GPU.

Such a sum takes less time than describing its arrays would. Whatever is unusual or wrong is left to
the general path, which has the errors.
"""

import math
import sys
from typing import Any

from voxlens.runtime import call_on_gpu_of, kernels


def add_small_tensors(dst: Any, index: Any, src: Any) -> bool:
    """Add along axis 0 and return True, or else change nothing and return False."""
    torch = sys.modules.get("torch")
    if torch is None or not type(dst) is type(index) is type(src) is torch.Tensor:
        return False
    if not (dst.is_cuda and dst.device == index.device == src.device):
        return False
    is_wide = index.dtype is torch.int64
    if not (dst.dtype is src.dtype is torch.float32 and (is_wide or index.dtype is torch.int32)):
        return False
    try:
        (size, *row), (count, *source_row) = dst.shape, src.shape
        is_plain = dst.is_contiguous() and index.is_contiguous() and src.is_contiguous()
        to, rows, source = dst.data_ptr(), index.data_ptr(), src.data_ptr()
    except (ValueError, RuntimeError):  # a scalar, or a tensor that has no memory of its own
        return False
    if row != source_row or index.shape != (count,) or not is_plain:
        return False
    if dst.is_neg() or index.is_neg() or src.is_neg():
        return False
    call = call_on_gpu_of(dst)
    if call is None or call.capturing:
        return False
    added = call.run(kernels.add_few_floats, to, size, rows, is_wide, source, count, math.prod(row))
    if added:
        torch.autograd.graph.increment_version(dst)
    return added
