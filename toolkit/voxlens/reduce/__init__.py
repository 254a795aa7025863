"""Reductions by index."""

from voxlens.reduce._api import index_add, index_reduce, reduce_checked, segment_reduce
from voxlens.reduce._gather import add_rows, gather_rows
from voxlens.reduce._grouping import Grouping, as_real, number_distinct
from voxlens.reduce._reductions import REDUCTIONS, checked_reduction, result_dtype, working_dtype

__all__ = [
    "REDUCTIONS",
    "Grouping",
    "add_rows",
    "as_real",
    "checked_reduction",
    "gather_rows",
    "index_add",
    "index_reduce",
    "number_distinct",
    "reduce_checked",
    "result_dtype",
    "segment_reduce",
    "working_dtype",
]
