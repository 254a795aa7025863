"""Copying a table: to another device, to Open3D, to a file or a pickle, and back."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np

from voxlens.hashing import _files
from voxlens.hashing._inspectable import InspectableTable
from voxlens.hashing._table import call_for
from voxlens.runtime import NUMPY, Call, DeviceError, choose_device, describe, require, usable

_NEEDED_BACKEND = {"dpnp": "sycl", "dpctl": "sycl", "cupy": "cuda"}


class PortableTable(InspectableTable):
    _has_values: ClassVar[bool]

    def clone(self) -> Self:
        """A copy that can be changed, slot for slot the same."""
        return self.to(usable(self._store.device), copy=True)

    def __copy__(self) -> Self:
        return self.clone()

    def __deepcopy__(self, memo: Any) -> Self:
        return self.clone()

    def to(self, device: Any, copy: bool = False) -> Self:
        """The table on `device`: itself if it is there already, unless `copy`."""
        target, here = choose_device(device), self._store.device
        if target == here and target.queue == here.queue and not copy:
            return self
        call = call_for(target, _array_type_on(target.backend, self._library.name))
        with self._lock:
            call.wait_for(self._library)
            return object.__new__(type(self))._adopt(
                self._store.cloned(call), call.library, self._several
            )

    def cpu(self) -> Self:
        """The table on a CPU device."""
        return self if self.is_cpu else self.to("cpu")

    def cuda(self, device_id: int = 0) -> Self:
        """The table on an NVIDIA GPU."""
        return self.to(f"cuda:{device_id}")

    def _entries(self) -> dict[str, np.ndarray]:
        with self._lock:
            return _files.entries_of(self._call(), self._store, self._several)

    @classmethod
    def _from_entries(cls, call: Call, entries: _files.Entries) -> Self:
        store, several = _files.store_from(call, entries)
        if bool(store.values) != cls._has_values:
            held = "HashMap" if store.values else "HashSet"
            raise ValueError(f"it holds a {held}; use {held}.load")
        return object.__new__(cls)._adopt(store, call.library, several)

    def save(self, path: Any = None, *, file_name: Any = None) -> None:
        """Write Open3D's `.npz`, with our options and rows beside. It appears whole or not at all.

        Open3D reads it, unless it is empty, or has float16 or complex values or over 6 key columns.
        """
        path = _files.checked_path(file_name if path is None else path)
        _files.write_entries(path, self._entries())

    @classmethod
    def load(
        cls,
        path: Any = None,
        device: Any = None,
        *,
        array_type: str | None = None,
        file_name: Any = None,
    ) -> Self:
        """Read what `save` or Open3D wrote. Nothing in the file is ever unpickled."""
        path = _files.checked_path(file_name if path is None else path)
        call = call_for(device, array_type)
        try:
            return cls._from_entries(call, _files.read_entries(path))
        except DeviceError:
            raise
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} cannot be read as a {cls.__name__}: {error}") from None

    def __getstate__(self) -> dict[str, Any]:
        return {
            "entries": self._entries(),
            "device": self._store.device.name,
            "array_type": self._library.name,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        try:
            device = choose_device(state["device"])
        except DeviceError:
            device = choose_device()
            warnings.warn(
                f"this table was pickled on {state['device']}, which is not here; "
                f"it is now on {device}",
                stacklevel=2,
            )
        call = call_for(device, _array_type_on(device.backend, state["array_type"]))
        table = self._from_entries(call, state["entries"])
        self._adopt(table._store, call.library, table._several)

    @classmethod
    def from_open3d(cls, table: Any, **options: Any) -> Self:
        """A copy of an Open3D table's entries. `options` are the constructor's keywords."""
        core = require("open3d", "open3d").core
        if not isinstance(table, core.HashMap if cls._has_values else core.HashSet):
            raise TypeError(f"table is a {type(table).__name__}; expected Open3D's {cls.__name__}")
        rows = np.sort(table.active_buf_indices().cpu().numpy())
        tensors = [table.key_tensor(), *(table.value_tensors() if cls._has_values else ())]
        keys, *values = (describe(t.cpu().numpy()[rows], "table") for t in tensors)
        arguments = [table.capacity(), tensors[0].dtype, keys.shape[1:]]
        if len(values) == 1:
            arguments += values[0].dtype, values[0].shape[1:]
        elif values:
            arguments += [v.dtype for v in values], [v.shape[1:] for v in values]
        copy = cls(*arguments, **options)
        copy._insert(keys, values)
        return copy

    def to_open3d(self) -> Any:
        """A copy of the entries, in Open3D's table of the same name, on the CPU."""
        core = require("open3d", "open3d").core
        with self._lock:
            store = self._store
            if store.keys.columns > 6:
                raise ValueError(f"keys have {store.keys.columns} columns; Open3D takes up to 6")
            for dtype in (array.dtype for array in store.values):
                if dtype.char in "eFD":
                    raise TypeError(f"values have dtype {dtype}, which Open3D has not")
            call = self._call()
            call.library = call_for("host", "open3d").library
            rows = store.active_rows(call)
            keys, *values = (call.give(call.gather(a, rows)) for a in (store.keys, *store.values))
        key = max(store.capacity, 1), keys.dtype, list(store.keys.shape[1:]) or [1]
        shapes = [list(array.shape[1:]) or [1] for array in store.values]
        table = (
            core.HashMap(*key, [v.dtype for v in values], shapes) if values else core.HashSet(*key)
        )
        if len(rows):
            table.insert(keys, *([values] if values else []))
        return table


def _array_type_on(backend: str, library: str) -> str:
    if _NEEDED_BACKEND.get(library, backend) != backend:
        return NUMPY.name
    return "dpnp" if library == "dpctl" else library
