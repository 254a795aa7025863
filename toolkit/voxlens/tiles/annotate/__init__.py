"""`annotate_tiles`: every tile written again, with new classes and attributes."""

from voxlens.tiles.annotate._call import annotate_tiles, checked_steps, tile_jobs

__all__ = ["annotate_tiles", "checked_steps", "tile_jobs"]
