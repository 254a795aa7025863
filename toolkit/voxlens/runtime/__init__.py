"""Devices, arrays in and out, and memory: the only code that loads the extension modules."""

from voxlens.runtime._choice import devices
from voxlens.runtime._device import Device, DeviceError
from voxlens.runtime._memory import (
    MemoryStats,
    asarray,
    empty_cache,
    memory_stats,
    set_memory_limit,
)

__all__ = [
    "Device",
    "DeviceError",
    "MemoryStats",
    "asarray",
    "devices",
    "empty_cache",
    "memory_stats",
    "set_memory_limit",
]
