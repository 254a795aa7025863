"""Neighbour maps that never change, and so keep what is derived from them for the next layer.

A user's map is not one of them: NumPy or a kernel can change it without PyTorch's knowing.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# Operators take only tensors, so what is kept travels as an attribute of the map.
_KEPT = "_voxlens_derived"


def mark_as_fixed(neighbors: Tensor) -> None:
    setattr(neighbors, _KEPT, {})


def derived(function: Callable, neighbors: Tensor, *arguments: int, device: Any) -> Any:
    """Call a function of a map on a GPU. A fixed map keeps the latest result of each function."""
    kept = getattr(neighbors, _KEPT, None)
    # What a CUDA graph makes has no values until it is replayed, and what it reads must outlast it.
    if kept is None or torch.cuda.is_current_stream_capturing():
        return function(neighbors, *arguments, device=device)
    known, result = kept.get(function, (None, None))
    if known != arguments:
        result = function(neighbors, *arguments, device=device)
        kept[function] = arguments, result
    return result
