"""The hidden folder beside an output: a lock against a second run, and each run's scratch files.

It holds `lock` and a folder named `<label>.<random>`. Tasks write only in that folder, which is
renamed or removed when the run ends. A Dask task cannot be stopped, but one that outlives its run
then has nowhere to write.
"""

import errno
import fcntl
import hashlib
import os
import secrets
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from voxlens.io import replacing
from voxlens.runtime import users_stacklevel

_LOCK = "lock"
_DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
# A POSIX lock does not keep out other threads of the process that holds it.
_claims: dict[tuple[int, Path], object] = {}


@contextmanager
def claim(output: Path, *, is_folder: bool = False) -> Iterator[Path]:
    """The output's hidden folder, for this run alone. It stays if scratch files are left in it."""
    target = output.resolve()
    if is_folder:
        hidden = target / ".voxlens-tiles.partial"
    else:
        hidden = target.with_name(f".voxlens-{digest(target.name)}.partial")
    key, ours = (os.getpid(), hidden), object()
    try:
        if _claims.setdefault(key, ours) is not ours:
            raise _in_use(output)
        with _locked(hidden, output):
            try:
                yield hidden
            finally:
                (hidden / _LOCK).unlink(missing_ok=True)
                with suppress(OSError):
                    hidden.rmdir()
    except OSError as error:
        if error.errno in _DISK_IS_FULL and str(error.filename).startswith(str(hidden)):
            raise OSError(error.errno, error.strerror, str(output)) from error
        raise
    finally:
        if _claims.get(key) is ours:
            del _claims[key]


@contextmanager
def scratch(hidden: Path, label: str | None = None) -> Iterator[Path]:
    """A folder for this run. One that has a `label` outlives Ctrl-C or a kill, for the next run.

    What a run of another label left is removed.
    """
    folder = _new_name(hidden, label)
    if label and (left := stopped_runs(hidden, label)):
        left[0].rename(folder)
    else:
        folder.mkdir()
    is_kept = False
    try:
        for other in set(hidden.iterdir()) - {folder, hidden / _LOCK}:
            _remove(other)
        yield folder
    except KeyboardInterrupt as interrupt:
        is_kept = bool(label)
        if is_kept:
            interrupt.add_note(f"the same command resumes from {hidden}, which may also be deleted")
        raise
    finally:
        if not is_kept:
            _remove(folder)
        elif folder.exists():
            folder.rename(_new_name(hidden, label))


def stopped_runs(hidden: Path, prefix: str) -> list[Path]:
    """The scratch folders that earlier runs left, whose labels start with `prefix`."""
    return list(hidden.glob(f"{prefix}*"))


def save_arrays(path: Path, *arrays: np.ndarray) -> None:
    """Writes them as NPY, one after another. `np.save` would not say why a write failed."""
    with replacing(path) as stream:
        for array in map(np.ascontiguousarray, arrays):
            header = np.lib.format.header_data_from_array_1_0(array)
            np.lib.format.write_array_header_1_0(stream, header)
            stream.write(array.reshape(-1).view(np.uint8).data)


def mapped_arrays(path: Path) -> list[np.ndarray]:
    """Maps what `save_arrays` wrote into memory. `np.load` can map only a file of one array."""
    contents, arrays = np.memmap(path, mode="r"), list[np.ndarray]()
    with path.open("rb") as stream:
        while stream.tell() < len(contents):
            np.lib.format.read_magic(stream)
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
            arrays.append(np.ndarray(shape, dtype, contents, stream.tell()))
            stream.seek(arrays[-1].nbytes, os.SEEK_CUR)
    return arrays


def digest(thing: Any) -> str:
    """A short hash of the thing's `repr`."""
    return hashlib.sha256(repr(thing).encode()).hexdigest()[:16]


def _locked(hidden: Path, output: Path) -> IO[bytes]:
    """The system drops a POSIX lock when its process dies, and no forked child inherits one."""
    while True:
        hidden.mkdir(exist_ok=True)
        # A run that ends removes the file and its folder, perhaps between any two of these calls.
        with suppress(FileNotFoundError):
            file = (hidden / _LOCK).open("ab")
            is_held = False
            try:
                _lock(file, output)
                is_held = os.path.samestat(os.fstat(file.fileno()), (hidden / _LOCK).stat())
                if is_held:
                    return file
            finally:
                if not is_held:
                    file.close()


def _lock(file: IO[bytes], output: Path) -> None:
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise _in_use(output) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        # As on Lustre, unless it is mounted with them. Of two runs, the first then fails.
        message = f"{output}: its file system has no locks, so a second run cannot be kept out"
        warnings.warn(message, stacklevel=users_stacklevel())


def _in_use(output: Path) -> BlockingIOError:
    return BlockingIOError(
        f"{output} is being written by another run; wait for it to end, or choose another output"
    )


def _new_name(hidden: Path, label: str | None) -> Path:
    return hidden / f"{label or 'scratch'}.{secrets.token_hex(8)}"


def _remove(path: Path) -> None:
    """Renamed first, so that no task adds to it, and no run resumes from half of it."""
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path.rename(_new_name(path.parent, None)), ignore_errors=True)
        else:
            path.unlink()
