"""A table as users' own kernels see it."""

import ctypes
import sys
from pathlib import Path

from voxlens.hashing._store import Store
from voxlens.runtime import opaque_to_pytorch


@opaque_to_pytorch
def get_include() -> str:
    """The folder that holds `voxlens/lookup.hpp`, for a compiler's `-I`.

    >>> import pathlib
    >>> pathlib.Path(vx.get_include(), "voxlens", "lookup.hpp").exists()
    True
    """
    # An editable install has two folders: the sources, and what was built.
    folders = (Path(folder, "include") for folder in sys.modules["voxlens"].__path__)
    return str(next(folder for folder in folders if folder.exists()))


class DeviceView(ctypes.Structure):
    """C++'s `voxlens::TableView`, from `table.device_view()`. ctypes passes it by value or `byref`.

    It keeps the memory that it names alive. After the table has changed, take a new one.
    """

    __module__ = "voxlens"
    _fields_ = (
        ("columns", ctypes.c_int32),
        ("width", ctypes.c_int32),
        ("hash", ctypes.c_int32),
        ("layout", ctypes.c_int32),
        ("buckets", ctypes.c_void_p),
        ("bucket_count", ctypes.c_int64),
        ("keys", ctypes.c_void_p),
    )


def device_view(store: Store) -> DeviceView:
    table = store.view()
    memory = table.buckets.address, table.bucket_count, table.keys.address
    view = DeviceView(*table.format, table.layout, *memory)
    view._owners = table, store.values  # keeps the memory alive
    return view
