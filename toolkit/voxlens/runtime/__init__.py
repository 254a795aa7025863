"""Devices, arrays in and out, and memory: the only code that loads the extension modules."""

from voxlens.runtime import kernels
from voxlens.runtime._array import MOST_ROWS, NUMPY, Array, ArrayLibrary
from voxlens.runtime._backends import Device, DeviceError, usable, why_missing
from voxlens.runtime._batches import Batch, describe_splits, point_array
from voxlens.runtime._call import Call
from voxlens.runtime._changes import interruptible, new_lock, whole_change
from voxlens.runtime._checks import (
    as_path,
    checked_indices,
    checked_seed,
    coordinate_dtype,
    describe_integers,
    describe_points,
    describe_rows,
    fill_value,
    finite_numbers,
    non_negative_number,
    one_of,
    positive_number,
    real_number,
    reshaped,
    take_as,
    take_indices,
    whole_number,
)
from voxlens.runtime._device import INTEL_GPU_NEEDS, choose_device, devices, library_of
from voxlens.runtime._extras import install_command, require
from voxlens.runtime._gradients import has_derivative
from voxlens.runtime._intake import (
    call_on_gpu_of,
    describe,
    describe_writable,
    note_changed,
    numpy_dtype,
    to_numpy,
)
from voxlens.runtime._libraries import TorchOnHost, library_named
from voxlens.runtime._memory import (
    MemoryStats,
    asarray,
    empty_cache,
    memory_stats,
    set_memory_limit,
)
from voxlens.runtime._pytorch import opaque_to_pytorch, users_stacklevel
from voxlens.runtime._stored import call_for, call_for_pickle, call_moved_to, check_format_version
from voxlens.runtime._version import VERSION
from voxlens.runtime._wording import counted

__all__ = [
    "INTEL_GPU_NEEDS",
    "MOST_ROWS",
    "NUMPY",
    "VERSION",
    "Array",
    "ArrayLibrary",
    "Batch",
    "Call",
    "Device",
    "DeviceError",
    "MemoryStats",
    "TorchOnHost",
    "as_path",
    "asarray",
    "call_for",
    "call_for_pickle",
    "call_moved_to",
    "call_on_gpu_of",
    "check_format_version",
    "checked_indices",
    "checked_seed",
    "choose_device",
    "coordinate_dtype",
    "counted",
    "describe",
    "describe_integers",
    "describe_points",
    "describe_rows",
    "describe_splits",
    "describe_writable",
    "devices",
    "empty_cache",
    "fill_value",
    "finite_numbers",
    "has_derivative",
    "install_command",
    "interruptible",
    "kernels",
    "library_named",
    "library_of",
    "memory_stats",
    "new_lock",
    "non_negative_number",
    "note_changed",
    "numpy_dtype",
    "one_of",
    "opaque_to_pytorch",
    "point_array",
    "positive_number",
    "real_number",
    "require",
    "reshaped",
    "set_memory_limit",
    "take_as",
    "take_indices",
    "to_numpy",
    "usable",
    "users_stacklevel",
    "whole_change",
    "whole_number",
    "why_missing",
]
