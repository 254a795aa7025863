"""Reductions by index."""

from voxlens.reduce._api import index_add, index_reduce
from voxlens.reduce._grouping import REDUCTIONS, Grouping, as_real, result_dtype, working_dtype

__all__ = [
    "REDUCTIONS",
    "Grouping",
    "as_real",
    "index_add",
    "index_reduce",
    "result_dtype",
    "working_dtype",
]
