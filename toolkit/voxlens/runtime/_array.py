"""Memory as the kernels see it, and how it becomes an array of the user's library."""

import functools
import math
from typing import Any

import numpy as np

from voxlens.runtime._backends import Device
from voxlens.runtime._main_memory import WORTH_ASKING, available_bytes
from voxlens.runtime.kernels import MemoryKind

MOST_ROWS = 2**31 - 1
_USM_TYPES = {kind.name.lower(): kind for kind in MemoryKind}


class Array:
    """An address, a shape and a dtype: all that a kernel needs to know of an array.

    Attributes:
        owner: the object that keeps the memory alive.
        device: where the memory lives, or None for ordinary host memory.
        on_host: whether the host can read the memory directly.
        strides: in bytes, or None if the array is contiguous.
        library: the library of the user's array. Only an argument has this.
        name: the argument's name, for error messages. Only an argument has this.
    """

    __slots__ = (
        "address",
        "device",
        "dtype",
        "library",
        "name",
        "on_host",
        "owner",
        "shape",
        "strides",
        "was_bfloat16",
    )
    library: "ArrayLibrary"
    name: str

    def __init__(
        self,
        address: int,
        shape: tuple[int, ...],
        dtype: np.dtype,
        owner: Any,
        device: Device | None = None,
        on_host: bool = True,
        strides: tuple[int, ...] | None = None,
    ) -> None:
        self.address = address
        self.shape = shape
        self.dtype = dtype
        self.owner = owner
        self.device = device
        self.on_host = on_host
        self.strides = strides
        self.was_bfloat16 = False

    @classmethod
    def from_numpy(cls, array: np.ndarray) -> "Array":
        strides = None if array.flags.c_contiguous else array.strides
        address = array.__array_interface__["data"][0]
        return cls(address, array.shape, array.dtype, array, strides=strides)

    @classmethod
    def allocate(
        cls, device: Device, shape: tuple[int, ...], dtype: Any, usm_type: str | None = None
    ) -> "Array":
        dtype = np.dtype(dtype)
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes >= 2**63:
            raise MemoryError(f"cannot allocate {nbytes} bytes for an array of shape {shape}")
        if device.is_cpu and nbytes >= WORTH_ASKING:
            _make_room(device, nbytes)
        usm_type = usm_type or ("shared" if device.is_cpu else "device")
        buffer = device._pool.allocate(nbytes, _USM_TYPES[usm_type])
        return cls(buffer.address, shape, dtype, buffer, device, usm_type != "device")

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def columns(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return self.strides or contiguous_strides(self.shape, self.dtype.itemsize)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {
            "data": (self.address, False),
            "shape": self.shape,
            "typestr": self.dtype.str,
            "strides": self.strides,
            "version": 3,
        }

    def numpy(self) -> np.ndarray:
        """Return a NumPy view. The array must be `on_host`."""
        return np.asarray(self) if self.size else np.empty(self.shape, self.dtype)

    def view(
        self,
        shape: tuple[int, ...],
        dtype: Any = None,
        offset: int = 0,
        strides: tuple[int, ...] | None = None,
    ) -> "Array":
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        address = self.address + offset
        return Array(address, shape, dtype, self.owner, self.device, self.on_host, strides)

    def rows(self, start: int, stop: int) -> "Array":
        return self.view((stop - start, *self.shape[1:]), offset=start * self.row_bytes)

    def moved_axis(self, source: int, destination: int) -> "Array":
        if source == destination:
            return self
        axes = list(zip(self.shape, self.byte_strides, strict=True))
        axes.insert(destination, axes.pop(source))
        shape, strides = zip(*axes, strict=True)
        return self.view(shape, strides=unless_contiguous(shape, strides, self.dtype.itemsize))

    def is_within_reach(self, device: Device) -> bool:
        """Whether a kernel on `device` can use the memory without a copy."""
        if self.on_host and device.is_cpu:
            return True
        return self.device is not None and self.device._pool is device._pool

    def overlaps(self, other: "Array") -> bool:
        """Whether the two share memory. Both must be contiguous."""
        ahead = other.address - self.address
        return ahead < self.nbytes if ahead > 0 else -ahead < other.nbytes


class ArrayLibrary:
    """Makes results in the user's library. This class serves NumPy, and subclasses the others.

    `home` is the device on which the library keeps its arrays, or None for host memory.
    """

    name = "numpy"
    home: Device | None = None

    def allocate(self, shape: tuple[int, ...], dtype: Any, near: Device) -> Array:
        if near.is_cpu:
            return Array.allocate(near, shape, dtype)
        return Array.from_numpy(np.empty(shape, dtype))

    def can_view(self, array: Array) -> bool:
        return array.on_host

    def holds(self, array: Array) -> bool:
        """Whether the array is already just as `allocate` would have made it."""
        return self.can_view(array)

    def wrap(self, array: Array) -> Any:
        """Return the library's view of a contiguous array, for which `can_view` must be true."""
        return array.numpy()

    def stream(self) -> int:
        """The CUDA stream on which the library is queueing its work."""
        return 0

    def is_capturing(self) -> bool:
        """Whether that stream is being recorded as a CUDA graph."""
        return False


NUMPY = ArrayLibrary()


def _make_room(device: Device, nbytes: int) -> None:
    """Raise `MemoryError` if Linux could not supply `nbytes`, and free the cache if that helps."""
    in_use, cached, _ = device._pool.stats()
    if nbytes > (free := available_bytes(in_use + cached)) + cached:
        raise MemoryError(
            f"cannot allocate {nbytes} bytes with {in_use} in use: {free + cached} are available"
        )
    if nbytes > free:
        device._pool.empty_cache()


@functools.lru_cache(maxsize=256)
def contiguous_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@functools.lru_cache(maxsize=256)
def unless_contiguous(
    shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int
) -> tuple[int, ...] | None:
    """Return `strides`, or None if they describe a contiguous array."""
    packed = zip(shape, strides, contiguous_strides(shape, itemsize), strict=True)
    if 0 in shape or all(length == 1 or given == plain for length, given, plain in packed):
        return None
    return strides
