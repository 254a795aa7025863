"""`convert_tiles`: scans streamed into one file, or into square tiles."""

from voxlens.tiles.convert._call import convert_tiles, converted_suffix
from voxlens.tiles.convert._inputs import checked_target_crs

__all__ = ["checked_target_crs", "convert_tiles", "converted_suffix"]
