"""The device and array library of a stored object, when it is made, moved or unpickled."""

import warnings
from typing import Any

from voxlens.runtime._backends import Device, DeviceError
from voxlens.runtime._call import Call
from voxlens.runtime._device import choose_device, library_of
from voxlens.runtime._libraries import library_named

_NEEDED_BACKEND = {"dpnp": "sycl", "dpctl": "sycl", "cupy": "cuda"}


def call_for(device: Any, array_type: str | None) -> Call:
    """Make the call that creates an object, from its `device` and `array_type` arguments."""
    if array_type is None:
        array_type = "dpnp" if library_of(device) == "dpctl" else "numpy"
    chosen = choose_device(_NEEDED_BACKEND.get(array_type) if device is None else device)
    return Call(chosen, library=library_named(array_type, chosen))


def call_moved_to(device: Device, array_type: str) -> Call:
    """Like `call_for`, but fall back to NumPy if `array_type` cannot live on the device."""
    if _NEEDED_BACKEND.get(array_type, device.backend) != device.backend:
        array_type = "numpy"
    return call_for(device, "dpnp" if array_type == "dpctl" else array_type)


def check_format_version(version: int, newest: int, what: str = "the pickle") -> None:
    """Refuse a pickle or a file that a later release wrote. `what` names it in the message."""
    if version > newest:
        raise ValueError(
            f"{what} has format version {version}; expected {newest} or less. Upgrade voxlens"
        )


def call_for_pickle(state: dict[str, Any], what: str, version: int = 1) -> Call:
    """Make the call that restores a pickle, on the default device if its own is absent.

    `what` names the object in messages, and `version` is the newest format that can be read.
    """
    check_format_version(state.get("version", 1), version, f"this {what}")
    try:
        device = choose_device(state["device"])
    except DeviceError:
        device = choose_device()
        warnings.warn(
            f"this {what} was pickled on {state['device']}, which is not here; "
            f"it is now on {device}",
            stacklevel=3,
        )
    return call_moved_to(device, state.get("array_type", "numpy"))
