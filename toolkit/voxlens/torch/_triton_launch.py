"""Launching a Triton kernel in less time than its own `kernel[grid](...)` takes.

A narrow layer's kernels are so short that the host sets the pace.
"""

from typing import Any

import torch
from torch import Tensor

# A gather is two loads deep, so it takes five stages to have three tiles on their way. The largest
# tiles then fit the shared memory of every GPU from Ampere on.
_SCHEDULE = {"num_warps": 4, "num_stages": 5}
_COMPILED: dict[tuple, Any] = {}


def launch(
    kernel: Any,
    programs: int,
    tensors: tuple[Tensor, *tuple[Tensor | None, ...]],
    sizes: tuple[int, ...],
    constants: tuple,
) -> None:
    """Run a kernel that takes its arguments in this order, on the first tensor's GPU.

    The kernel must give each size a type, and name it in `do_not_specialize`. What Triton compiles
    then depends only on the constants, and on the tensors' dtypes and alignment.
    """
    kinds = [None if t is None else (t.dtype, t.data_ptr() % 16 == 0) for t in tensors]
    gpu, arguments = tensors[0].get_device(), (*tensors, *sizes, *constants)
    key = kernel.fn, gpu, *kinds, *constants
    with torch.cuda.device(gpu):
        if (compiled := _COMPILED.get(key)) is None:
            _COMPILED[key] = kernel[(programs,)](*arguments, **_SCHEDULE)
        else:
            compiled[(programs, 1, 1)](*arguments)
