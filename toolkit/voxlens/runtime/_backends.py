"""The devices of each back end, which are found once, and only when they are asked for."""

import dataclasses
import importlib
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal

from voxlens.runtime._extras import install_command
from voxlens.runtime._main_memory import WORTH_ASKING, available_bytes

_FORKED = (
    "This process was forked after SYCL or CUDA had started, so it has only 'host'. "
    "Start it with multiprocessing's 'spawn' method to use the others"
)
_TEAM_SIZE = 16  # the sub-group size that the SYCL kernels are built for


class DeviceError(ValueError):
    """A device was asked for that is absent, or that cannot do what was asked."""


@dataclass(frozen=True, repr=False)
class Device:
    """One of `vx.devices()`. Its `str` is the name that `device=` takes.

    Attributes:
        name: such as `"sycl:cpu"`, `"cuda:0"` or `"host"`.
        backend: `"sycl"`, `"cuda"` or `"host"`.
        description: what the driver calls it.
        is_cpu: whether it is the machine's processor.
        has_float64: whether it computes in float64. Many Intel GPUs do not.
        queue: its dpctl queue, or None.

    >>> vx.devices()[-1].backend
    'host'
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    name: str
    backend: Literal["sycl", "cuda", "host"]
    description: str = field(compare=False)
    is_cpu: bool = field(compare=False)
    has_float64: bool = field(compare=False)
    queue: Any = field(compare=False)
    _native: Any = field(compare=False)
    _pool: Any = field(compare=False)
    _gpu_schedule: bool

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Device {self.name}: {self.description}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 1, "name": self.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        name, backend = state["name"], state["name"].partition(":")[0]
        if not (here := [device for device in found(backend) if device.name == name]):
            raise DeviceError(f"device {name!r} is not here. {why_missing(backend) or ''}")
        vars(self).update(vars(here[0]))

    def _with_gpu_schedule(self) -> "Device":
        """Return a SYCL CPU device that runs the code written for GPUs. This is for tests."""
        return dataclasses.replace(self, _gpu_schedule=True)

    def _obtainable_bytes(self, wanted: int) -> int:
        most = self._pool.obtainable_bytes()
        if self.is_cpu and wanted >= WORTH_ASKING:
            in_use, cached, _ = self._pool.stats()
            most = min(most, available_bytes(in_use + cached) + cached)
        return most


class _Unavailable(Exception):
    """Says why a back end has no device, and how to get one."""


class _State:
    lock = threading.RLock()
    found: dict[str, list[Device]] = {}  # noqa: RUF012
    missing: dict[str, str] = {}  # noqa: RUF012
    sycl_pools: dict[tuple[Any, Any], Any] = {}  # noqa: RUF012
    forked = False


def found(backend: str) -> list[Device]:
    """Return a back end's devices, looking for them the first time."""
    if backend not in _State.found:
        with _State.lock:
            try:
                if backend not in _State.found:
                    _State.found[backend] = _FINDERS[backend]()
            except _Unavailable as reason:
                _State.missing[backend] = str(reason)
                _State.found[backend] = []
    return _State.found[backend]


def why_missing(backend: str) -> str | None:
    found(backend)
    return _State.missing.get(backend)


def is_forked() -> bool:
    return _State.forked


def usable(device: Device) -> Device:
    """Return `device`, or in a forked child the host, which can read a CPU device's memory."""
    if not _State.forked or device.backend == "host":
        return device
    if device.is_cpu:
        return found("host")[0]
    raise DeviceError(f"this lives on {device}. {_FORKED}")


def device_for_queue(queue: Any) -> Device:
    if not found("sycl"):
        raise DeviceError(f"a SYCL queue was given, but: {why_missing('sycl')}")
    for device in found("sycl"):
        if device.queue == queue:
            return device
    for device in found("sycl"):
        if device.queue.sycl_device == queue.sycl_device:
            return dataclasses.replace(device, queue=queue, _pool=_sycl_pool(queue))
    if not _runs_kernels(queue.sycl_device):
        raise DeviceError(
            f"{queue.sycl_device.name} lacks 64-bit atomics, shared memory or sub-groups of 16"
        )
    return _sycl_device("sycl:cpu" if queue.sycl_device.is_cpu else "sycl:gpu", queue)


def _extension(name: str, how_to_build: str) -> ModuleType:
    try:
        return importlib.import_module(f"voxlens._{name}")
    except ModuleNotFoundError:
        raise _Unavailable(f"voxlens was built without {name.upper()}. {how_to_build}") from None
    except ImportError as error:
        hint = f" Run {install_command('sycl')}" if name == "sycl" else ""
        raise _Unavailable(f"the {name.upper()} build does not load ({error}).{hint}") from None


def _find_host() -> list[Device]:
    native = _extension("host", "Install it again with the default options")
    host = Device(
        "host",
        "host",
        native.device_names()[0],
        is_cpu=True,
        has_float64=True,
        queue=None,
        _native=native,
        _pool=native.MemoryPool.open(0),
        _gpu_schedule=False,
    )
    return [host]


def _find_cuda() -> list[Device]:
    native = _extension("cuda", "For an NVIDIA GPU, install it again with nvcc on PATH")
    try:
        names = native.device_names()
    except OSError as error:
        raise _Unavailable(f"{error}. It needs an NVIDIA GPU and its driver") from None
    return [
        Device(
            f"cuda:{number}",
            "cuda",
            description,
            is_cpu=False,
            has_float64=True,
            queue=None,
            _native=native,
            _pool=native.MemoryPool.open(number),
            _gpu_schedule=True,
        )
        for number, description in enumerate(names)
    ]


def _sycl_extension() -> ModuleType:
    return _extension(
        "sycl",
        "To get SYCL on x86-64 Linux, put micromamba, mamba or conda on PATH, remove .venv "
        "and run scripts/run in a clone of voxlens",
    )


def _find_sycl() -> list[Device]:
    _sycl_extension()
    install = f"To get SYCL, run {install_command('sycl')}"
    import _voxlens_sycl_setup

    _voxlens_sycl_setup.name_cpu_driver()
    try:
        import dpctl
    except ImportError as error:
        raise _Unavailable(f"dpctl does not load ({error}). {install}") from None
    able = [device for device in dpctl.get_devices() if _runs_kernels(device)]
    gpus = [device for device in able if device.is_gpu]
    # An Intel GPU is listed once for each of its drivers.
    gpus = [gpu for gpu in gpus if gpu.backend == dpctl.backend_type.level_zero] or gpus
    named = {f"sycl:gpu:{i}": gpu for i, gpu in enumerate(gpus)}
    if cpu := next((device for device in able if device.is_cpu), None):
        named["sycl:cpu"] = cpu
    if not named:
        raise _Unavailable(f"no SYCL driver was found. {install}, then voxlens doctor")
    # dpnp's arrays use the cached queue by default, and dpnp cannot mix arrays of different queues.
    return [_sycl_device(name, dpctl.get_device_cached_queue(d)) for name, d in named.items()]


def _runs_kernels(device: Any) -> bool:
    return (
        (device.is_gpu or (device.is_cpu and device.has_aspect_usm_system_allocations))
        and device.has_aspect_atomic64
        and device.has_aspect_usm_shared_allocations
        and _TEAM_SIZE in device.sub_group_sizes
    )


def _sycl_pool(queue: Any) -> Any:
    key = queue.sycl_context, queue.sycl_device
    with _State.lock:
        if key not in _State.sycl_pools:
            _State.sycl_pools[key] = _sycl_extension().MemoryPool.open(queue.addressof_ref())
        return _State.sycl_pools[key]


def _sycl_device(name: str, queue: Any) -> Device:
    device = queue.sycl_device
    return Device(
        name,
        "sycl",
        device.name.strip(),
        device.is_cpu,
        device.has_aspect_fp64,
        queue,
        _sycl_extension(),
        _sycl_pool(queue),
        _gpu_schedule=not device.is_cpu,
    )


_FINDERS: dict[str, Callable[[], list[Device]]] = {
    "host": _find_host,
    "cuda": _find_cuda,
    "sycl": _find_sycl,
}
_abandoned: list[Any] = []


def _after_fork() -> None:
    """Neither runtime survives a fork: the child's first call into one would hang."""
    _State.lock = threading.RLock()
    torch = sys.modules.get("torch")
    ours = _State.found.get("sycl") or _State.found.get("cuda")
    theirs = "dpctl" in sys.modules or "cupy" in sys.modules
    if ours or theirs or (torch and getattr(getattr(torch, "cuda", None), "_initialized", False)):
        _abandoned.append(dict(_State.found))  # kept alive: even releasing a queue would hang
        _State.forked = True
        for backend in ("sycl", "cuda"):
            _State.found[backend] = []
            _State.missing[backend] = _FORKED


os.register_at_fork(after_in_child=_after_fork)
