"""NumPy's NPY and NPZ. Nothing is ever unpickled."""

from voxlens.io.numpy._npz import read_arrays

__all__ = ["read_arrays"]
