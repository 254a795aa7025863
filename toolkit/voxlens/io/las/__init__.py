"""LAS, LAZ and COPC."""

from voxlens.io.las._crs_records import describes_crs

__all__ = ["describes_crs"]
