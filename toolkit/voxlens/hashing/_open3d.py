"""Copying entries to and from Open3D's own tables."""

from typing import Any

import numpy as np

from voxlens.hashing._store import Store
from voxlens.runtime import Array, Call, describe, library_named, require


def contents(table: Any, has_values: bool) -> tuple[list[Any], Array, list[Array]]:
    """Read an Open3D table: our constructor's arguments for a copy, the keys, and the values."""
    core, name = require("open3d", "open3d").core, "HashMap" if has_values else "HashSet"
    if not isinstance(table, getattr(core, name)):
        raise TypeError(f"table is a {type(table).__name__}; expected Open3D's {name}")
    rows = np.sort(table.active_buf_indices().cpu().numpy())
    tensors = [table.key_tensor(), *(table.value_tensors() if has_values else ())]
    keys, *values = (describe(t.cpu().numpy()[rows], "table") for t in tensors)
    arguments = [table.capacity(), tensors[0].dtype, keys.shape[1:]]
    if len(values) == 1:
        arguments += values[0].dtype, values[0].shape[1:]
    elif values:
        arguments += [v.dtype for v in values], [v.shape[1:] for v in values]
    return arguments, keys, values


def table_of(call: Call, store: Store) -> Any:
    """An Open3D table on the CPU, with a copy of the store's entries."""
    core = require("open3d", "open3d").core
    if store.keys.columns > 6:
        raise ValueError(f"keys have {store.keys.columns} columns; Open3D takes up to 6")
    for dtype in (array.dtype for array in store.values):
        if dtype == np.float16 or dtype.kind == "c":
            raise TypeError(f"values have dtype {dtype}, which Open3D has not")
    call.library = library_named("open3d", call.device)
    rows = store.active_rows(call)
    keys, *values = (call.give(call.gather(a, rows)) for a in (store.keys, *store.values))
    key = max(store.capacity, 1), keys.dtype, list(store.keys.shape[1:]) or [1]
    shapes = [list(array.shape[1:]) or [1] for array in store.values]
    table = core.HashMap(*key, [v.dtype for v in values], shapes) if values else core.HashSet(*key)
    if len(rows) and values:
        table.insert(keys, values)
    elif len(rows):
        table.insert(keys)
    return table
