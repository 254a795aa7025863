"""Charts. Each takes data and `ax=`, and returns the Matplotlib axes."""

from voxlens.plot._overview import overview
from voxlens.plot._probes import probe_histogram, slot_map
from voxlens.plot._scan import scan

__all__ = ["overview", "probe_histogram", "scan", "slot_map"]
