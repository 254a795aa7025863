"""Which device a call runs on."""

import functools
import os
import re
import sys
import warnings
from importlib.util import find_spec
from typing import Any

from voxlens.runtime._backends import (
    Device,
    DeviceError,
    device_for_queue,
    found,
    is_forked,
    why_missing,
)
from voxlens.runtime._pytorch import opaque_to_pytorch

INTEL_GPU_NEEDS = (
    "An Intel GPU needs its driver (Intel's compute runtime), the Level Zero loader "
    "(libze_loader.so.1), and your user in the 'render' group"
)
_NAME = re.compile(r"(host|cpu|sycl:cpu|sycl:gpu|sycl|cuda|xpu)(?::(\d{1,9}))?")


@opaque_to_pytorch
def devices() -> list[Device]:
    """The devices present, best first.

    That is: discrete SYCL GPUs, CUDA GPUs, the SYCL CPU device, integrated GPUs, the host.

    >>> str(vx.devices()[-1])
    'host'
    """
    sycl = found("sycl")
    cpus = [device for device in sycl if device.is_cpu]
    integrated = [d for d in sycl if not d.is_cpu and d._pool.shares_main_memory()]
    discrete = [device for device in sycl if device not in cpus + integrated]
    return [*discrete, *found("cuda"), *cpus, *integrated, *found("host")]


def choose_device(device: Any = None) -> Device:
    """The device that a `device=` argument means."""
    if isinstance(device, Device):
        if is_forked() and device.backend != "host":
            raise _absent(device.name, device.backend)
        return device
    if device is None:
        return _default()
    if isinstance(device, str):
        return _by_name(device)
    library = library_of(device)
    if library == "dpctl":
        return _from_dpctl(device)
    if library in ("torch", "open3d") and type(device).__name__.lower() == "device":
        return _by_name(str(device))
    if library == "cupy" and hasattr(device, "id"):
        return _by_name(f"cuda:{device.id}")
    raise TypeError(
        f"device is {device!r}; expected a name such as 'sycl:cpu', a vx.Device, "
        "a dpctl queue or device, or an Open3D or PyTorch device"
    )


_named = choose_device  # the devices in pickles of release 0.1.0 refer to this name


def library_of(value: object) -> str:
    """Return the top-level package that defines the type of `value`, such as "torch"."""
    return type(value).__module__.partition(".")[0]


def loader_threads() -> int:
    """Return PyTorch's thread count in a data loader's worker, and 0 anywhere else."""
    worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return sys.modules["torch"].get_num_threads() if worker_info and worker_info() else 0


def _default() -> Device:
    if is_forked():
        return _by_name("host")
    if name := os.environ.get("VOXLENS_DEVICE"):
        try:
            return _by_name(name)
        except DeviceError as error:
            raise DeviceError(f"VOXLENS_DEVICE: {error}") from None
    best = _best()
    if best.is_cpu and loader_threads():
        return _by_name("host")  # the SYCL driver's threads cannot be limited
    return _by_name("cuda") if best.backend == "cuda" else best


@functools.cache
def _best() -> Device:
    best = next((device for device in devices() if device.has_float64), None) or _by_name("host")
    # The wheel always has the SYCL build. Without dpctl, its user did not ask for SYCL.
    unasked = find_spec("voxlens._sycl") and not find_spec("dpctl")
    if best.backend == "host" and not unasked and (reason := why_missing("sycl")):
        warnings.warn(
            f"voxlens is running on 'host': {reason}. VOXLENS_DEVICE=host silences this.",
            stacklevel=2,
        )
    return best


def _by_name(text: str) -> Device:
    match = _NAME.fullmatch(text.strip().lower())
    if not match:
        raise _absent(text, None)
    family, number = match[1], int(match[2] or 0)
    backend = family if family in ("host", "cuda") else "sycl"
    members = found(backend)
    if family in ("cpu", "sycl:cpu"):
        members = [device for device in members if device.is_cpu]
    elif family in ("sycl:gpu", "xpu"):
        members = [device for device in members if not device.is_cpu]
    if family == "cpu":
        members = members or found("host")
    if family == "cuda" and match[2] is None and len(members) > 1:
        number = members[0]._native.current_device()
    if number >= len(members):
        raise _absent(text, backend)
    return members[number]


def _from_dpctl(value: Any) -> Device:
    import dpctl

    if is_forked():
        raise _absent("dpctl's", "sycl")
    if isinstance(value, dpctl.SyclDevice):
        value = dpctl.get_device_cached_queue(value)
    queue = getattr(value, "sycl_queue", value)
    if not isinstance(queue, dpctl.SyclQueue):
        raise TypeError(f"device is {value!r}; expected a dpctl queue or device")
    return device_for_queue(queue)


def _absent(name: str, backend: str | None) -> DeviceError:
    present = ", ".join(map(str, devices())) or "none"
    if backend is None:
        advice = "Names look like 'sycl:cpu', 'sycl:gpu:1', 'cuda:0' and 'host'"
    elif backend == "sycl":
        advice = why_missing(backend) or INTEL_GPU_NEEDS
    else:
        advice = why_missing(backend) or "Devices are numbered from 0"
    return DeviceError(f"device {name!r} is not here; there are: {present}. {advice}")
