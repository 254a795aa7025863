"""How results are allocated and wrapped for each array library."""

import contextlib
import sys
from typing import Any

import numpy as np

from voxlens.runtime._array import NUMPY, Array, ArrayLibrary
from voxlens.runtime._backends import Device, DeviceError, is_forked
from voxlens.runtime._extras import require

ARRAY_TYPES = ("numpy", "dpnp", "torch", "cupy", "open3d")


class TorchOnHost(ArrayLibrary):
    """PyTorch on the CPU, or on a device that voxlens cannot use: results are copied to `place`."""

    name = "torch"

    def __init__(self, place: Any = "cpu") -> None:
        self._place = place

    def wrap(self, array: Array) -> Any:
        return require("torch", "torch").from_numpy(array.numpy()).to(self._place)


class Open3DOnHost(ArrayLibrary):
    name = "open3d"

    def __init__(self, place: Any = None) -> None:
        self._place = place

    def wrap(self, array: Array) -> Any:
        if array.dtype.kind == "c" or array.dtype == np.float16:
            raise TypeError(f"Open3D has no {array.dtype}; use another array_type")
        tensor = require("open3d", "open3d").core.Tensor.from_numpy(array.numpy())
        return tensor if self._place is None else tensor.to(self._place)


class CupyThroughHost(ArrayLibrary):
    name = "cupy"

    def __init__(self, place: Any) -> None:
        self._place = place

    def wrap(self, array: Array) -> Any:
        with self._place:
            return sys.modules["cupy"].asarray(array.numpy())


class _Exported:
    """Exposes an array to another library, and keeps it alive while that library uses it."""

    def __init__(self, array: Array, protocol: str, **fields: Any) -> None:
        self.array = array
        setattr(self, protocol, {**array.__array_interface__, **fields})


class Usm(ArrayLibrary):
    """dpnp's or dpctl's arrays, in SYCL's unified shared memory."""

    home: Device

    def __init__(self, home: Device, usm_type: str = "device", name: str = "dpnp") -> None:
        self.home, self._usm_type, self.name = home, usm_type, name

    def allocate(self, shape: tuple[int, ...], dtype: Any, near: Device) -> Array:
        array = Array.allocate(self.home, shape, dtype, self._usm_type)
        array.owner = _UsmBlock(array.owner, self._usm_type)
        return array

    def can_view(self, array: Array) -> bool:
        return array.device is not None and array.device._pool is self.home._pool

    def holds(self, array: Array) -> bool:
        usm_type = getattr(array.owner, "usm_type", "shared" if array.on_host else "device")
        return self.can_view(array) and usm_type == self._usm_type

    def wrap(self, array: Array) -> Any:
        # dpnp is imported first, since it silences dpctl.tensor's deprecation warning.
        dpnp = require("dpnp", "sycl")
        import dpctl.memory
        import dpctl.tensor

        raw = array.view((max(array.nbytes, 1),), np.uint8)
        protocol = "__sycl_usm_array_interface__"
        memory = dpctl.memory.as_usm_memory(
            _Exported(raw, protocol, version=1, syclobj=self.home.queue)
        )
        tensor = dpctl.tensor.usm_ndarray(array.shape, array.dtype, buffer=memory)
        return dpnp.asarray(tensor) if self.name == "dpnp" else tensor


class _UsmBlock:
    def __init__(self, buffer: Any, usm_type: str) -> None:
        self.buffer, self.usm_type = buffer, usm_type


class _CudaView(_Exported):
    def __init__(self, array: Array) -> None:
        super().__init__(array, "__cuda_array_interface__")

    def __del__(self) -> None:
        # The library may have queued work on it, which must end before our pool reuses it.
        if self.array.device and not is_forked():
            with contextlib.suppress(OSError):
                self.array.device._pool.wait_for_all_queues()


class _OnCuda(ArrayLibrary):
    """The library allocates its own results, so that our pool cannot race with its streams."""

    home: Device

    def __init__(self, home: Device) -> None:
        self.home = home
        self._number = int(home.name.partition(":")[2])

    def can_view(self, array: Array) -> bool:
        return array.device is not None and array.device._pool is self.home._pool


class TorchOnCuda(_OnCuda):
    name = "torch"

    def __init__(self, home: Device) -> None:
        super().__init__(home)
        self._torch = require("torch", "torch")

    def allocate(self, shape: tuple[int, ...], dtype: Any, near: Device) -> Array:
        dtype = np.dtype(dtype)
        try:
            tensor = self._torch.empty(
                shape, dtype=getattr(self._torch, _NAMES[dtype]), device=self._number
            )
        except self._torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None
        return Array(tensor.data_ptr(), shape, dtype, tensor, self.home, on_host=False)

    def holds(self, array: Array) -> bool:
        owner = array.owner
        return (
            isinstance(owner, self._torch.Tensor)
            and self.can_view(array)
            and owner.nbytes == array.nbytes
            and owner.element_size() == array.dtype.itemsize
        )

    def wrap(self, array: Array) -> Any:
        if not self.holds(array):
            return self._torch.as_tensor(_CudaView(array), device=self.home.name)
        return array.owner if array.owner.shape == array.shape else array.owner.view(array.shape)

    def stream(self) -> int:
        # PyTorch's own compiled kernels use this private call. The public `cuda.current_stream()`
        # takes longer than a kernel launch.
        return self._torch._C._cuda_getCurrentRawStream(self._number)

    def is_capturing(self) -> bool:
        return self._torch.cuda.is_current_stream_capturing()


class Cupy(_OnCuda):
    name = "cupy"

    def __init__(self, home: Device) -> None:
        super().__init__(home)
        try:
            import cupy
        except ImportError as error:
            raise ImportError(f"this needs CuPy ({error}): pip install cupy-cuda13x") from error
        self._cupy = cupy

    def allocate(self, shape: tuple[int, ...], dtype: Any, near: Device) -> Array:
        # `with cupy.cuda.Device` would open a context on GPU 0 when it restores the device.
        array = self.home._pool.while_current(lambda: self._cupy.empty(shape, dtype))
        return Array(array.data.ptr, shape, array.dtype, array, self.home, on_host=False)

    def holds(self, array: Array) -> bool:
        owner = array.owner
        return (
            isinstance(owner, self._cupy.ndarray)
            and self.can_view(array)
            and (owner.nbytes, owner.dtype) == (array.nbytes, array.dtype)
        )

    def wrap(self, array: Array) -> Any:
        if self.holds(array):
            return array.owner.reshape(array.shape)
        return self.home._pool.while_current(lambda: self._cupy.asarray(_CudaView(array)))

    def stream(self) -> int:
        return int(self._cupy.cuda.get_current_stream(self._number).ptr)


_NAMES = {np.dtype(code): np.dtype(code).name for code in "?bBhHiIlLefdFD"}  # .name is slow


def library_named(array_type: str, device: Device, shared: bool = False) -> ArrayLibrary:
    """Return the library for `array_type`, which keeps its arrays on `device` if it can."""
    if array_type not in ARRAY_TYPES:
        raise ValueError(f"array_type is {array_type!r}; expected one of {ARRAY_TYPES}")
    needed = {"dpnp": "sycl", "cupy": "cuda"}.get(array_type, device.backend)
    if device.backend != needed:
        raise DeviceError(f"array_type {array_type!r} needs a {needed} device, not {device}")
    if array_type == "dpnp":
        return Usm(device, "shared" if shared else "device")
    if array_type == "cupy":
        return Cupy(device)
    if array_type == "torch":
        return TorchOnCuda(device) if device.backend == "cuda" else TorchOnHost()
    return Open3DOnHost() if array_type == "open3d" else NUMPY
