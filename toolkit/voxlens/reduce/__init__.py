"""Reductions by index."""

from voxlens.reduce._api import index_add, index_reduce

__all__ = ["index_add", "index_reduce"]
