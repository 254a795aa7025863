"""HashSet."""

from typing import Any, Self

from voxlens.hashing._options import Options
from voxlens.hashing._portable import PortableTable
from voxlens.hashing._store import Store
from voxlens.runtime import Array, Call


class HashSet(PortableTable):
    """A `HashMap` without values, in place of `open3d.core.HashSet`.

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

    @classmethod
    def _of_distinct_keys(cls, call: Call, keys: Array, options: Options) -> Self:
        """A read-only table that takes over `keys`, each in its own row."""
        store = Store(call, options, keys, [])
        store.buckets.place(call, keys, len(keys), new_keys=True)
        store.next_row = len(keys)
        table = object.__new__(cls)._adopt(store, call.library)
        table._read_only = True
        return table

    def insert(self, keys: Any) -> tuple[Any, Any]:
        """`(rows, inserted)`: each key's row, and a mask of the first occurrences of new keys."""
        return self.activate(keys)
