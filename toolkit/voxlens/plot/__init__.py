"""Charts. Each takes data and `ax=`, and returns the Matplotlib axes."""

from voxlens.plot._load import memory_by_load, probes_by_load, speed_by_load
from voxlens.plot._neighbors import distance_histogram, neighborhood
from voxlens.plot._overview import overview
from voxlens.plot._probes import probe_histogram, slot_map
from voxlens.plot._scan import scan

__all__ = [
    "distance_histogram",
    "memory_by_load",
    "neighborhood",
    "overview",
    "probe_histogram",
    "probes_by_load",
    "scan",
    "slot_map",
    "speed_by_load",
]
