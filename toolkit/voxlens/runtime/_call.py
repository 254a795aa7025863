"""One public call: its device, its arrays going in, its kernels, and its results going out."""

import copy
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from voxlens.runtime import kernels
from voxlens.runtime._array import NUMPY, Array, ArrayLibrary
from voxlens.runtime._backends import Device, DeviceError, usable
from voxlens.runtime._device import choose_device, loader_threads

P = ParamSpec("P")
R = TypeVar("R")


class _GraphMemory:
    """Allocates a CUDA graph's working memory from the capturing library, which reserves it."""

    def __init__(self, library: ArrayLibrary, device: Device) -> None:
        self.library, self._device = library, device
        self._blocks: list[Array] = []

    def __call__(self, nbytes: int) -> Array:
        self._blocks.append(self.library.allocate((nbytes,), np.uint8, self._device))
        return self._blocks[-1]


class Call:
    """The device, stream and array library of one public call, and the helpers that use them.

    The usual steps are `take` for each argument, `result` for each output, `run` for each kernel,
    and `give` to return an output. Results are arrays of `library`, which is by default the library
    of the first of `arrays`.
    """

    __slots__ = ("_blocking", "_graph_memory", "_streams", "_target", "device", "library")

    def __init__(
        self, device: Any, *arrays: Array | None, library: ArrayLibrary | None = None
    ) -> None:
        given = [array for array in arrays if array is not None]
        self.library = library = library or (given[0].library if given else NUMPY)
        self._streams: dict[str, int] = {}
        self._blocking = False
        self._graph_memory: _GraphMemory | None = None
        self._join_stream(library)
        for array in given:
            if device is None:
                device = array.device
            if array.library is not library:
                self._join_stream(array.library)
            if array.device is not None and array.library.home is None:
                self._blocking = True  # we cannot join this library's stream, so we wait
        self.device = choose_device(device)
        self._target = self._target_on(self.device)

    def _join_stream(self, library: ArrayLibrary) -> None:
        if library.home is not None and library.home.backend == "cuda":
            stream = library.stream()
            if stream and library.is_capturing():
                self._graph_memory = _GraphMemory(library, library.home)
            if self._streams.setdefault(library.home.name, stream) != stream:
                # Two libraries, on two streams: neither may get ahead of the other.
                library.home._pool.wait_for_all_queues()
                self._blocking = True

    def wait_for(self, library: ArrayLibrary) -> None:
        """Run after the work that a library has queued, though none of its arrays was passed."""
        if library.home is not None and library.home.queue is not None:
            library.home.queue.wait()
        elif library.home is not None and library is not self.library:
            self._join_stream(library)
            self._target = self._target_on(self.device)

    def wait_for_device(self) -> None:
        """Wait until all the work on the device is complete, whatever queue or stream it is on."""
        self.device._pool.wait_for_all_queues()

    @classmethod
    def on(
        cls, device: Device, *arrays: Array | None, library: ArrayLibrary | None = None
    ) -> "Call":
        """Make the call for a method of an object that lives on `device`."""
        return cls(usable(device), *arrays, library=library)

    @classmethod
    def for_method(cls, device: Device | None, own: ArrayLibrary, *arrays: Array) -> "Call":
        """Like `on`, but results are of the object's `own` library if no array is passed.

        For an object that has no device yet, the arrays choose one.
        """
        if device is None:
            return cls(None, *arrays)
        if arrays:
            return cls.on(device, *arrays)
        # A forked child can make no dpnp array.
        orphaned = usable(device) is not device and own.home is not None
        return cls.on(device, library=NUMPY if orphaned else own)

    def _target_on(self, device: Device) -> tuple:
        """Return the tuple that the bindings' `decode_target` reads before each launch."""
        queue = device.queue.addressof_ref() if device.queue else self._streams.get(device.name, 0)
        threads = loader_threads() if device.is_cpu else 0
        return device._pool.address, queue, device._gpu_schedule, threads, self._graph_memory

    @property
    def capturing(self) -> bool:
        """Whether launches go into a CUDA graph, so that nothing can be read back."""
        return self._graph_memory is not None

    @property
    def gpu_schedule(self) -> bool:
        return self.device._gpu_schedule

    def obtainable_bytes(self, wanted: int) -> int:
        """Return how much memory is available, for a result that needs at most `wanted` bytes."""
        return self.device._obtainable_bytes(wanted)

    def run(self, kernel: Callable[P, R], *arguments: P.args, **_: P.kwargs) -> R:
        """Launch one of `kernels` on the call's device. On CUDA this may only queue the work."""
        result = getattr(self.device._native, kernel.__name__)((self._target, *arguments))
        if self._blocking:
            self.device._pool.wait_for_all_queues()
        return result

    def _on(self, device: Device) -> "Call":
        """Return this call for another device, to copy to or from an array that lives there."""
        if device is self.device:
            return self
        call = copy.copy(self)
        call.device = usable(device)
        call._target = self._target_on(call.device)
        return call

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        if not self.device.has_float64:
            self._refuse_doubles(dtype)
        if self._graph_memory:
            return self._graph_memory.library.allocate(shape, dtype, self.device)
        return Array.allocate(self.device, shape, dtype)

    def _refuse_doubles(self, dtype: Any) -> None:
        if np.dtype(dtype).char in "dD":
            raise DeviceError(
                f"{self.device} has no float64. Subtract the cloud's centre and use float32, "
                "or use device='cpu'"
            )

    def result(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Like `empty`, but allocated so that `give` need not copy it, where that is possible."""
        home = self.library.home
        if home is None or home._pool is not self.device._pool:
            return self.empty(shape, dtype)
        if not self.device.has_float64:
            self._refuse_doubles(dtype)
        return self.library.allocate(shape, dtype, self.device)

    def fill(self, array: Array, value: Any) -> Array:
        raw = b"\0" if type(value) is int and value == 0 else np.array(value, array.dtype).tobytes()
        if raw.count(raw[0]) == len(raw):
            self.run(kernels.fill_bytes, array, raw[0], array.nbytes)
        elif array.dtype.kind == "c":
            row = self.constant(value, array.dtype)
            self.copy_rows(array.view((array.size,)), None, None, None, fallback=row)
        else:
            self.run(kernels.fill, array, int.from_bytes(raw, "little"), array.size)
        return array

    def iota(self, count: int) -> Array:
        rows = self.empty((count,), np.int32)
        self.run(kernels.iota, rows, count)
        return rows

    def constant(self, value: Any, dtype: Any = None) -> Array:
        return self.take(Array.from_numpy(np.asarray(value, dtype)))

    def take(self, array: Array, dtype: Any = None, *, copy: bool = False) -> Array:
        """Return the array contiguous, in `dtype`, and in memory that the device can use.

        It is copied only where that is necessary, or if `copy` is true.
        """
        ready = array.device is self.device and array.strides is None
        if ready and dtype is None and not copy:
            return array
        if not self.device.has_float64:
            if array.on_host and array.dtype.char in "dD" and dtype is not None:
                array = Array.from_numpy(array.numpy().astype(dtype))  # as for lists of floats
            self._refuse_doubles(array.dtype)
        taken = array
        if array.strides is not None or not array.is_within_reach(self.device):
            taken = self.write(self.empty(array.shape, array.dtype), array)
        if dtype is not None and dtype != array.dtype:
            return self.convert(self.empty(array.shape, dtype), taken)
        if copy and taken is array:
            return self.write(self.empty(array.shape, array.dtype), array)
        return taken

    def convert(self, to: Array, source: Array) -> Array:
        if "c" in (to.dtype.kind, source.dtype.kind):
            return self.write(to, Array.from_numpy(self.read(source).astype(to.dtype)))
        self.run(kernels.convert, to, source, source.size)
        return to

    def write(self, to: Array, source: Array) -> Array:
        """`to[...] = source`, wherever the two are and however they are strided."""
        if to.size == 0:
            return to
        plain = to.strides is None and source.strides is None
        for device in (self.device, to.device, source.device):
            if device and to.is_within_reach(device) and source.is_within_reach(device):
                if plain:
                    self._on(device).run(kernels.copy_bytes, to, source, to.nbytes)
                else:
                    sides = to, to.byte_strides, source, source.byte_strides
                    self._on(device).run(kernels.copy_strided, *sides, to.shape, to.dtype.itemsize)
                return to
        if to.on_host and source.on_host:
            to.numpy()[...] = source.numpy()
        elif not plain:
            strided = to if to.strides is not None else source
            self.write(to, self.write(_contiguous_beside(strided), source))
        elif device := to.device if source.on_host else source.device if to.on_host else None:
            self._on(device).run(kernels.transfer, to, source, to.nbytes)
        else:
            self.write(to, Array.from_numpy(self.read(source)))
        return to

    def read(self, array: Array) -> np.ndarray:
        """Return the values as a NumPy array. Do not change it: it may be a view."""
        return array.numpy() if array.on_host else self.export(array, NUMPY)

    def copy_rows(
        self,
        to: Array,
        to_rows: Array | None,
        source: Array | None,
        source_rows: Array | None,
        fallback: Array | None = None,
    ) -> Array:
        """`to[to_rows] = source[source_rows]`. Without a source, rows get `fallback`, or zeros."""
        count = len(to) if to_rows is None else to_rows.size
        self.run(kernels.copy_rows, to, to_rows, source, source_rows, count, to.row_bytes, fallback)
        return to

    def gather(self, source: Array, rows: Array, fill: Any = 0, *, result: bool = False) -> Array:
        """`source[rows]`, with `fill` for a negative row."""
        allocate = self.result if result else self.empty
        out = allocate((len(rows), *source.shape[1:]), source.dtype)
        fallback = self.fill(self.empty(source.shape[1:], source.dtype), fill) if fill else None
        return self.copy_rows(out, None, source, rows, fallback)

    def positions(self, mask: Array, value: bool = True) -> Array:
        """Return the int32 positions at which `mask` equals `value`."""
        found = self.empty((len(mask),), np.int32)
        count = self.run(kernels.positions_of, mask, len(mask), value, found)
        return found.rows(0, count)

    def give(self, array: Array, like: Array | None = None) -> Any:
        """Return a result as the user's kind of array. Nothing else may refer to its memory.

        Kernels get bfloat16 as float32. If the argument `like` was bfloat16, a float32 result is
        converted back.
        """
        held = array.strides is None and self.library.holds(array)
        out = self.library.wrap(array) if held else self.export(array)
        narrows = like is not None and like.was_bfloat16 and array.dtype == np.float32
        return out.bfloat16() if narrows and self.library.name == "torch" else out

    def export(self, array: Array, library: ArrayLibrary | None = None) -> Any:
        """Return a copy, as the user's kind of array."""
        library = library or self.library
        return library.wrap(
            self.write(library.allocate(array.shape, array.dtype, self.device), array)
        )

    def export_float64(self, values: np.ndarray) -> Any:
        """Like `export`, for a small result that stays in NumPy if the device has no float64."""
        return self.export(Array.from_numpy(values)) if self.device.has_float64 else values.copy()


def _contiguous_beside(array: Array) -> Array:
    if array.on_host or array.device is None:
        return Array.from_numpy(np.empty(array.shape, array.dtype))
    return Array.allocate(array.device, array.shape, array.dtype)
