"""Reading and writing point-cloud files. docs/formats.md describes each format."""

from voxlens.io._columns import flat_columns
from voxlens.io._deciding import deciding_rows, header_depends_on_values
from voxlens.io._formats import WRITTEN_SUFFIXES, format_of, suffix_of
from voxlens.io._info import FileInfo, info
from voxlens.io._portable import colors_as_bytes, without_overshoot
from voxlens.io._reading import declared_count, read, read_chunks, read_schema
from voxlens.io._sample import sample_scan
from voxlens.io._writing import discard_partials, replacing, write, write_mesh, write_staged
from voxlens.io.las import describes_crs
from voxlens.io.numpy import read_arrays

__all__ = [
    "WRITTEN_SUFFIXES",
    "FileInfo",
    "colors_as_bytes",
    "deciding_rows",
    "declared_count",
    "describes_crs",
    "discard_partials",
    "flat_columns",
    "format_of",
    "header_depends_on_values",
    "info",
    "read",
    "read_arrays",
    "read_chunks",
    "read_schema",
    "replacing",
    "sample_scan",
    "suffix_of",
    "without_overshoot",
    "write",
    "write_mesh",
    "write_staged",
]
