"""Reading and writing point-cloud files. docs/formats.md describes each format."""

from voxlens.io import _threads  # noqa: F401 - notes the process before anything can fork it
from voxlens.io._reading import read, read_chunks
from voxlens.io._sample import sample_scan
from voxlens.io._writing import write

__all__ = ["read", "read_chunks", "sample_scan", "write"]
