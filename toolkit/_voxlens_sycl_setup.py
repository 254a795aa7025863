"""Keeps the environment's libraries usable, whichever of voxlens, dpctl, Open3D and PyTorch is
imported first.

Python runs `watch_imports` at start-up, through a .pth file, so this module imports nothing heavy
and does nothing until one of those packages is asked for.
"""

import os
import sys


def _library(name: str) -> str | None:
    path = os.path.join(sys.prefix, "lib", name)  # noqa: PTH118 - pathlib slows every start-up
    return path if os.path.exists(path) else None  # noqa: PTH110


def name_cpu_driver() -> None:
    """Pip installs the driver without registering it. Drivers that are registered stay visible."""
    driver = _library("libintelocl.so")
    named = [path for path in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if path]
    if driver and not any(path.endswith("libintelocl.so") for path in named):
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join([*named, driver])


def load_tbb() -> None:
    """Open3D bundles an older TBB of the same name. If that loads first, the driver cannot."""
    if tbb := _library("libtbb.so.12"):
        import ctypes

        # Open3D sets this for its child processes. TBB reads it once, on loading, and with it on
        # the driver corrupts the heap at exit.
        thread_manager = os.environ.pop("TCM_ENABLE", None)
        try:
            ctypes.CDLL(tbb)
        finally:
            if thread_manager is not None:
                os.environ["TCM_ENABLE"] = thread_manager


def load_libstdcxx() -> None:
    """PyTorch would load the system's, which may be too old for conda's packages."""
    if library := _library("libstdc++.so.6"):
        import ctypes

        ctypes.CDLL(library)


class _ImportWatcher:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in ("dpctl", "dpnp", "open3d", "torch"):
            load_libstdcxx()
        if name in ("dpctl", "dpnp"):
            name_cpu_driver()
        if name in ("dpctl", "dpnp", "open3d"):
            load_tbb()


def watch_imports() -> None:
    if _ImportWatcher not in sys.meta_path:
        sys.meta_path.insert(0, _ImportWatcher)
