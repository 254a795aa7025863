"""Moving arrays between devices, and the pool that voxlens allocates from."""

from dataclasses import dataclass
from typing import Any

from voxlens.runtime._backends import DeviceError
from voxlens.runtime._call import Call
from voxlens.runtime._checks import whole_number
from voxlens.runtime._device import choose_device, library_of
from voxlens.runtime._intake import describe
from voxlens.runtime._libraries import library_named
from voxlens.runtime._pytorch import opaque_to_pytorch


@dataclass(frozen=True)
class MemoryStats:
    """Bytes of one device's pool.

    Attributes:
        in_use: held by tables, grids, indexes, running calls and results.
        cached: free, and kept for the next call.
        peak: the most that was in use since the start, or since `empty_cache`.
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move

    in_use: int
    cached: int
    peak: int


@opaque_to_pytorch
def asarray(
    x: Any, device: Any = None, *, array_type: str | None = None, shared: bool = False
) -> Any:
    """`x` on a device. It is copied only if it is not there already.

    Args:
        x: an array of any library.
        device: by default where `x` lives, if that is a device, else the default device.
        array_type: `"numpy"`, `"dpnp"`, `"torch"`, `"cupy"` or `"open3d"`. By default dpnp on a
            SYCL device, NumPy on the host, and on CUDA PyTorch for a tensor, else CuPy.
        shared: asks for SYCL shared memory, which the host can read too.

    Raises:
        DeviceError: that device does not offer `shared` or `array_type`.

    >>> vx.asarray([[1, 2, 3]], "host")
    array([[1, 2, 3]])
    """
    array = describe(x, "x")
    if device is None and array.device is None:
        device = {"dpnp": "sycl", "cupy": "cuda"}.get(str(array_type))
    target = choose_device(array.device if device is None else device)
    if shared and target.backend != "sycl":
        raise DeviceError(f"shared memory needs a SYCL device, not {target}")
    on_cuda = "torch" if array.library.name == "torch" else "cupy"
    default = {"sycl": "dpnp", "cuda": on_cuda, "host": "numpy"}[target.backend]
    library = library_named(default if array_type is None else array_type, target, shared)
    call = Call(target, array, library=library)
    if shared and library.home is None:
        copy = library_named("dpnp", target, shared).allocate(array.shape, array.dtype, target)
        return library.wrap(call.write(copy, array))
    if library_of(x) == library.name and library.home is not None:
        usm_matches = not shared or x.usm_type == "shared"
        if array.device == target and array.library.home.queue == target.queue and usm_matches:  # type: ignore[union-attr]
            return x
    if library.home is None and array.device is None and array.strides is None:
        if library.name == "numpy":
            return array.owner
        if array.owner.flags.writeable:
            return library.wrap(array)
    if not target.has_float64 and library.home is not None:
        call.take(array)  # refuses doubles
    return call.export(array)


@opaque_to_pytorch
def memory_stats(device: Any = None) -> MemoryStats:
    """The `MemoryStats` of a device's pool. PyTorch and CuPy allocate their own GPU results.

    >>> vx.memory_stats("host").in_use >= 0
    True
    """
    return MemoryStats(*choose_device(device)._pool.stats())


@opaque_to_pytorch
def empty_cache(device: Any = None) -> None:
    """Return a device's cached blocks to the system, and start its `peak` afresh."""
    choose_device(device)._pool.empty_cache()


@opaque_to_pytorch
def set_memory_limit(nbytes: int | None, device: Any = None) -> None:
    """Make calls raise `MemoryError` rather than hold more than `nbytes`. None lifts the limit."""
    most = 2**64 - 1
    if isinstance(nbytes, float) and nbytes.is_integer():
        nbytes = int(nbytes)  # as in 2e9
    limit = most if nbytes is None else whole_number(nbytes, "nbytes", 0, most)
    choose_device(device)._pool.set_limit(limit)
