"""Describing a user's array, without copying it."""

import functools
import importlib.util
import sys
import warnings
from typing import Any

import numpy as np

from voxlens.runtime._array import MOST_ROWS, NUMPY, Array, ArrayLibrary, unless_contiguous
from voxlens.runtime._backends import device_for_queue, found, is_forked, why_missing
from voxlens.runtime._call import Call
from voxlens.runtime._device import choose_device, library_of
from voxlens.runtime._extras import require
from voxlens.runtime._libraries import (
    Cupy,
    CupyThroughHost,
    Open3DOnHost,
    TorchOnCuda,
    TorchOnHost,
    Usm,
)

_DLPACK_CUDA, _DLPACK_ONEAPI = (2, 13), 14


def describe(value: Any, name: str) -> Array:
    """Return any library's array as an `Array`. `name` is the argument's name, for errors."""
    array, library = _describe(value, name)
    if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
        raise TypeError(f"{name} has dtype {array.dtype}; expected numbers")
    if array.shape and array.shape[0] > MOST_ROWS:
        raise ValueError(f"{name} has {array.shape[0]} rows; at most {MOST_ROWS} are supported")
    array.library, array.name = library, name
    return array


def _describe(value: Any, name: str) -> tuple[Array, ArrayLibrary]:
    libraries = _libraries_of(type(value))  # type: ignore[arg-type]
    if "torch" in libraries and hasattr(value, "data_ptr"):
        return _from_torch(value, name)
    if "cupy" in libraries:
        if _reaches("cuda", "CuPy"):
            return _from_cupy(value)
        library: ArrayLibrary = CupyThroughHost(value.device)
    elif libraries & {"dpnp", "dpctl"} and hasattr(value, "__sycl_usm_array_interface__"):
        return _from_usm(value)
    elif "open3d" in libraries and hasattr(value, "numpy"):
        library = Open3DOnHost(None if value.is_cpu else value.device)
    elif hasattr(value, "__dlpack__") and "numpy" not in libraries:
        return _from_dlpack(value, name), NUMPY
    else:
        library = NUMPY
    return _from_host(to_numpy(value, name)), library


def _reaches(backend: str, whose: str) -> bool:
    """Whether kernels can run on a library's GPU. If they cannot, this warns once.

    A forked child counts as able to, so that it gets the clearer error about forking later.
    """
    if backend == "cuda" and (found("cuda") or is_forked()):
        return True
    _warn_once(whose, why_missing("cuda") if backend == "cuda" else f"It has no {backend} build")
    return False


@functools.cache
def _warn_once(whose: str, reason: str) -> None:
    warnings.warn(
        f"voxlens cannot reach {whose}'s GPU, so its arrays pass through host memory. {reason}",
        stacklevel=2,
    )


@functools.lru_cache(maxsize=64)
def _libraries_of(array_class: type) -> set[str]:
    return {cls.__module__.partition(".")[0] for cls in array_class.__mro__}


def _from_host(array: np.ndarray) -> Array:
    if not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="))
    return Array.from_numpy(array)


@functools.cache
def numpy_dtype(dtype: Any) -> np.dtype:
    """Return the NumPy dtype for a PyTorch or Open3D dtype, or for anything that NumPy accepts."""
    if library_of(dtype) in ("torch", "open3d"):
        return np.dtype(str(dtype).removeprefix("torch.").lower())
    return np.dtype(dtype).newbyteorder("=")


@functools.cache
def _torch_on_cuda(number: int) -> TorchOnCuda:
    return TorchOnCuda(choose_device(f"cuda:{number}"))


def _torch_gpu_backend() -> str:
    # A ROCm tensor says `is_cuda` too.
    return "ROCm" if sys.modules["torch"].version.hip else "cuda"


def call_on_gpu_of(tensor: Any) -> Call | None:
    """Return a call on a CUDA tensor's GPU and stream, or None if kernels cannot run there."""
    if _torch_gpu_backend() != "cuda" or not found("cuda"):
        return None
    library = _torch_on_cuda(tensor.get_device())
    return Call(library.home, library=library)


def _from_torch(tensor: Any, name: str) -> tuple[Array, ArrayLibrary]:
    if tensor.dtype is sys.modules["torch"].bfloat16:
        array, library = _from_torch(tensor.detach().float(), name)
        array.was_bfloat16 = True
        return array, library
    try:
        dtype = numpy_dtype(tensor.dtype)
        if not (tensor.is_cuda and _reaches(_torch_gpu_backend(), "PyTorch")):
            return _from_host(tensor.numpy(force=True)), TorchOnHost(tensor.device)
        if dtype.kind == "c" or tensor.is_neg():
            tensor = tensor.resolve_conj().resolve_neg()
        address, shape = tensor.data_ptr(), tuple(tensor.shape)
        strides = None
        if not tensor.is_contiguous():
            strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
    except (TypeError, RuntimeError) as error:
        if sys.modules["torch"]._C._are_functorch_transforms_active():
            raise TypeError(
                f"{name} cannot be read inside a transform of torch.func. Use the functions of "
                "voxlens.torch there, and make grids and indexes beforehand"
            ) from None
        raise TypeError(
            f"{name} is a {tensor.dtype} tensor on {tensor.device}; expected a dense one, "
            f"of a dtype that NumPy has too ({error})"
        ) from None
    library = _torch_on_cuda(tensor.get_device())
    return Array(address, shape, dtype, tensor, library.home, False, strides), library


@functools.cache
def _cupy_on(number: int) -> Cupy:
    return Cupy(choose_device(f"cuda:{number}"))


def _from_cupy(array: Any) -> tuple[Array, ArrayLibrary]:
    library = _cupy_on(array.device.id)
    strides = None if array.flags.c_contiguous else array.strides
    return Array(
        array.data.ptr, array.shape, array.dtype, array, library.home, False, strides
    ), library


def _from_usm(array: Any) -> tuple[Array, ArrayLibrary]:
    device = device_for_queue(array.sycl_queue)
    array.sycl_queue.wait()
    interface, dtype = array.__sycl_usm_array_interface__, np.dtype(array.dtype)
    # The interface counts in elements, from the start of the allocation.
    address = interface["data"][0] + interface.get("offset", 0) * dtype.itemsize
    strides = interface.get("strides")
    if strides is not None:
        in_bytes = tuple(stride * dtype.itemsize for stride in strides)
        strides = unless_contiguous(array.shape, in_bytes, dtype.itemsize)
    on_host = array.usm_type != "device"
    library = Usm(device, array.usm_type, library_of(array))
    return Array(address, array.shape, dtype, array, device, on_host, strides), library


def _from_dlpack(value: Any, name: str) -> Array:
    place = value.__dlpack_device__()[0] if hasattr(value, "__dlpack_device__") else None
    try:
        if place == _DLPACK_ONEAPI:
            import dpctl.tensor

            return _from_usm(dpctl.tensor.from_dlpack(value))[0]
        if place not in _DLPACK_CUDA:
            return _from_host(np.from_dlpack(value))
        for importer in ("cupy", "torch"):
            if importlib.util.find_spec(importer):
                module = importlib.import_module(importer)
                array, library = _describe(module.from_dlpack(value), name)
                if library.home:
                    library.home._pool.wait_for_all_queues()
                return array
        return _from_host(np.from_dlpack(value, device="cpu"))
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be shared through DLPack: {error}") from None


def describe_writable(value: Any, name: str) -> Array:
    """Describe an array that will be changed in place. Call `note_changed` afterwards."""
    array = describe(value, name)
    library = array.library.name
    if library == "numpy" and not hasattr(value, "__dlpack__"):
        raise TypeError(f"{name} is a {type(value).__name__}; expected an array to change in place")
    if library != "torch":
        flags = getattr(value if isinstance(value, np.ndarray) else array.owner, "flags", None)
        if not getattr(flags, "writeable", getattr(flags, "writable", True)):
            raise ValueError(f"{name} is read-only")
    if array.strides is not None and _may_overlap_itself(array):
        raise ValueError(f"{name} is a broadcast view or a sliding one: its elements share memory")
    return array


def _may_overlap_itself(array: Array) -> bool:
    span = array.dtype.itemsize
    for stride, length in sorted(zip(map(abs, array.byte_strides), array.shape, strict=True)):
        if length > 1 and stride < span:
            return True
        span += stride * (length - 1)
    return False


def note_changed(value: Any, array: Array) -> None:
    """Finish a change in place: write back any copy that `describe` made, and tell autograd."""
    library = array.library.name
    if isinstance(value, np.ndarray):
        if array.owner is not value:
            value[...] = array.owner
    elif array.was_bfloat16:
        value.detach().copy_(array.library.wrap(array))
    elif array.device is None and library != "numpy" and not getattr(value, "is_cpu", False):
        value[...] = array.library.wrap(array)
    elif library == "torch":
        sys.modules["torch"].autograd.graph.increment_version(value)


def to_numpy(value: Any, name: str) -> np.ndarray:
    """Return any array in NumPy, whatever its dtype. It is copied only if it is on a device."""
    if isinstance(value, np.ndarray):
        if hasattr(value, "mask") and value.mask.any():
            raise ValueError(f"{name} has masked entries; select or fill them first")
        return np.asarray(value)
    try:
        if hasattr(value, "cpu") and hasattr(value, "numpy"):  # PyTorch and Open3D
            if not hasattr(value, "detach"):
                return value.cpu().numpy()
            return (value.float() if "bfloat16" in str(value.dtype) else value).numpy(force=True)
        if hasattr(value, "__sycl_usm_array_interface__"):
            return require("dpnp", "sycl").asnumpy(value)
        if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):  # CuPy
            return value.get()
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        return _from_pandas(value) if hasattr(value, "isna") else np.asarray(value)
    except (ValueError, BufferError, RuntimeError) as error:
        raise ValueError(f"{name} is not an array in host memory: {error}") from None


def _from_pandas(table: Any) -> np.ndarray:
    """Convert nullable and Arrow columns to numbers, with NaN for missing ones.

    NumPy alone would turn such columns into objects.
    """
    given = table.dtypes if table.ndim == 2 else [table.dtype]
    plain = [getattr(dtype, "numpy_dtype", dtype) for dtype in given]
    numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in plain)
    if not numeric or all(isinstance(dtype, np.dtype) for dtype in given):
        return np.asarray(table)
    common = np.result_type(*plain)
    if np.asarray(table.isna()).any():
        return table.to_numpy(common if common.kind == "f" else np.float64, na_value=np.nan)
    return table.to_numpy(common)
