"""Jobs over many files, streamed on this machine or spread over a Dask cluster."""

from voxlens.tiles._downsample import downsample_to_file, downsample_to_frame
from voxlens.tiles._output import OUTPUT_SUFFIXES

__all__ = ["OUTPUT_SUFFIXES", "downsample_to_file", "downsample_to_frame"]
