"""`compare_tiles`: the earlier survey's tiles written again, with the change since."""

from voxlens.tiles.compare._call import compare_tiles, comparing_job

__all__ = ["compare_tiles", "comparing_job"]
