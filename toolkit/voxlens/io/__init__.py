"""Reading and writing point-cloud files. docs/formats.md describes each format."""

from voxlens.io._reading import read, read_chunks
from voxlens.io._sample import sample_scan

__all__ = ["read", "read_chunks", "sample_scan"]
