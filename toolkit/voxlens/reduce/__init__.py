"""Reductions by index."""

from voxlens.reduce._api import index_add, index_reduce
from voxlens.reduce._grouping import (
    REDUCTIONS,
    Grouping,
    as_real,
    number_distinct,
    result_dtype,
    working_dtype,
)

__all__ = [
    "REDUCTIONS",
    "Grouping",
    "as_real",
    "index_add",
    "index_reduce",
    "number_distinct",
    "result_dtype",
    "working_dtype",
]
