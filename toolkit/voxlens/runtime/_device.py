"""A place where kernels run."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal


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
        has_float64: many Intel GPUs have not.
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
    _reads_host_memory: bool = field(compare=False)
    _gpu_schedule: bool

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Device {self.name}: {self.description}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 1, "name": self.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(_named(state["name"])))

    def _with_gpu_schedule(self) -> "Device":
        """The SYCL CPU device, running the code that a GPU runs. For tests."""
        return dataclasses.replace(self, _gpu_schedule=True)

    def _target(self, stream: int = 0) -> tuple[int, int, bool]:
        queue = stream if self.queue is None else self.queue.addressof_ref()
        return self._pool.address, queue, self._gpu_schedule


def _named(name: str) -> Device:
    """Pickles of voxlens 0.1.0 name this function, so it stays here."""
    from voxlens.runtime._choice import choose_device

    return choose_device(name)
