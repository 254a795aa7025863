"""Batches of clouds in one array, which `splits` cuts apart."""

from typing import Any

import numpy as np

from voxlens.runtime import kernels
from voxlens.runtime._array import Array
from voxlens.runtime._call import Call
from voxlens.runtime._checks import describe_integers


class Batch(kernels.Splits):
    """How the rows of an array divide into clouds, in the form that kernels take.

    `starts` is None unless the user gave splits. Without it, all clouds have the same size.
    """

    # Each cloud's size. It is None without splits, and in a CUDA graph, which cannot read them.
    sizes: np.ndarray | None = None

    @classmethod
    def of(cls, points: Array) -> "Batch":
        """Return the batch of a single cloud, or of a dense (B, n, ...) array."""
        clouds, size = points.shape[:2] if len(points.shape) == 3 else (1, len(points))
        return cls(None, clouds, clouds * size, size)

    @classmethod
    def checked(
        cls, call: Call, splits: Array | None, rows: Array, *, keep: bool = False
    ) -> "Batch":
        """Check a user's splits against `rows`, and put them on the device.

        Pass `keep` if the batch outlives the call: it then shares no memory with the user's array.
        """
        if splits is None:
            return cls(None, 1, len(rows), len(rows))
        if call.capturing:
            unchecked = cls(call.take(splits, np.int64), len(splits) - 1, len(rows), len(rows))
            mended = call.empty(splits.shape, np.int64)
            call.run(kernels.mend_splits, unchecked, mended)
            return cls(mended, unchecked.clouds, unchecked.rows, unchecked.longest)
        starts = call.read(splits)
        _check_rising(starts, splits.name, rows)
        sizes = (starts[1:] - starts[:-1]).astype(np.int64, copy=False)
        if splits.on_host:
            taken = call.constant(starts.astype(np.int64))
        else:
            taken = call.take(splits, np.int64, copy=keep)
        batch = cls(taken, len(sizes), len(rows), int(sizes.max(initial=0)))
        batch.sizes = sizes
        return batch

    def for_queries(self, call: Call, splits: Array | None, queries: Array, name: str) -> "Batch":
        """Return the batch of `queries`, which must have as many clouds as this one.

        `name` is the argument that holds their splits.
        """
        if splits is None and self.starts is not None:
            raise ValueError(f"the points are a batch of {self.clouds}, so {name} is needed too")
        asking = Batch.checked(call, splits, queries)
        if asking.clouds != self.clouds:
            raise ValueError(
                f"{name} has {asking.clouds} clouds, but the points have {self.clouds}"
            )
        return asking

    def cut(self, call: Call, start: int, stop: int) -> "Batch":
        """Return the batch of rows `start:stop`. It has the same clouds, some of them empty."""
        rows, whole = stop - start, self.stored()
        if whole is None:
            return Batch(None, 1, rows, rows)
        starts = call.constant(np.clip(whole - start, 0, rows))
        return Batch(starts, self.clouds, rows, min(self.longest, rows))

    def stored(self) -> np.ndarray | None:
        """Return the splits as a NumPy array, or None if the user gave none."""
        return None if self.sizes is None else np.concatenate([[0], self.sizes.cumsum()])


def describe_splits(value: Any, name: str = "splits") -> Array | None:
    if value is None:
        return None
    splits = describe_integers(value, name)
    if len(splits.shape) != 1 or not len(splits):
        raise ValueError(f"{name} has shape {splits.shape}; expected B + 1 integers, from 0")
    return splits


def _check_rising(starts: np.ndarray, name: str, rows: Array) -> None:
    if starts[0] != 0:
        raise ValueError(f"{name}[0] is {starts[0]}; expected 0")
    if (falls := starts[1:] < starts[:-1]).any():
        at = int(falls.argmax()) + 1
        raise ValueError(f"{name}[{at}] is {starts[at]}, below the {starts[at - 1]} before it")
    if starts[-1] != len(rows):
        raise ValueError(
            f"{name}[{len(starts) - 1}] is {starts[-1]}; expected {len(rows)}, the number of rows"
        )


def point_array(points: Array, batch: Batch | None = None) -> kernels.PointArray:
    return kernels.PointArray(points, batch or Batch.of(points), points.shape[-1])
