"""`HashSet`: a table of keys alone. `_table.py` has most of its methods."""

from typing import Any

from voxlens.hashing._options import Options
from voxlens.hashing._store import Store
from voxlens.hashing._table import Table
from voxlens.runtime import ArrayLibrary, opaque_to_pytorch


@opaque_to_pytorch
class HashSet(Table):
    """A `HashMap` without values, in place of `open3d.core.HashSet`.

    `init_capacity`, `key_dtype`, `key_element_shape`, `layout`, `hash`, `max_load_factor`,
    `auto_rehash`, `array_type`, the methods' `keys` and the errors are as there.

    >>> table = vx.HashSet(10, np.int32, 3)
    >>> table.insert([[1, 2, 3], [4, 5, 6], [1, 2, 3]])
    (array([0, 1, 0], dtype=int32), array([ True,  True, False]))
    >>> (4, 5, 6) in table
    True
    """

    __module__ = "voxlens"  # what pickles name, so that this file is free to move
    _has_values = False

    def __init__(
        self,
        init_capacity: int,
        key_dtype: Any,
        key_element_shape: Any,
        device: Any = None,
        *,
        layout: str = "linear",
        hash: str = "default",
        max_load_factor: float | None = None,
        auto_rehash: bool = True,
        array_type: str | None = None,
    ) -> None:
        options = Options.checked(layout, hash, max_load_factor, auto_rehash)
        self._create(init_capacity, key_dtype, key_element_shape, [], device, options, array_type)

    def insert(self, keys: Any) -> tuple[Any, Any]:
        """`(rows, inserted)`: each key's row, and a mask of the first occurrences of new keys."""
        return self.activate(keys)


def read_only_set(store: Store, library: ArrayLibrary) -> HashSet:
    """A set that shows a store to users, and refuses to change it."""
    return object.__new__(HashSet)._adopt(store, library, read_only=True)
