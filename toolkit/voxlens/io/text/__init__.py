"""CSV, TXT, XYZ and PTS, and the ASCII rows of PLY and PCD."""

from voxlens.io.text._declared import declared_rows
from voxlens.io.text._lines import skip_rows

__all__ = ["declared_rows", "skip_rows"]
