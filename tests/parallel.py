"""A pytest plugin for runs under pytest-xdist. scripts/test loads it with `-p parallel`."""

import fcntl
import os
from pathlib import Path

import pytest

# A worker takes seconds to start and to import what its tests need. Only these folders take long
# enough to repay that when they are run alone.
SLOW_FOLDERS = {
    "tests",
    "notebooks",
    "tutorials",
    "autograd",
    "browser",
    "cli",
    "hashing",
    "io",
    "runtime",
    "tiles",
    "widgets",
}
BYTES_PER_WORKER = 3 * 2**30


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers(config):
    """Returns one worker for each core that memory allows, or 0 to run in this process."""
    cores = yield
    paths = [Path(argument.partition("::")[0]) for argument in config.args]
    folders = [path for path in paths if path.is_dir()]
    if len(folders) < 2 and not any(folder.resolve().name in SLOW_FOLDERS for folder in folders):
        return 0
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    workers = min(cores, memory // BYTES_PER_WORKER)
    return workers if workers > 1 else 0


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """Lets only one worker at a time start a notebook's kernel.

    Jupyter picks five free ports, releases them, and then starts the kernel that binds them. Two
    kernels that start together can be given the same port.
    """
    if item.path.suffix != ".ipynb":
        return (yield)
    with Path(__file__).open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return (yield)
