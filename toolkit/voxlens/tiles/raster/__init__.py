"""`rasterize_tiles`: one GeoTIFF over a survey."""

from voxlens.tiles.raster._call import rasterize_tiles

__all__ = ["rasterize_tiles"]
