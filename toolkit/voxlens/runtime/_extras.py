"""Optional packages, imported on first use."""

import importlib
from types import ModuleType


def install_command(extra: str | None) -> str:
    """Return the pip command that adds an extra.

    It gives the package's name, which pip resolves to the installed voxlens. With a path, pip would
    rebuild voxlens without SYCL.
    """
    return f'pip install "voxlens[{extra}]"' if extra else "pip install voxlens"


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra of voxlens provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {module} ({error}). Install it with: {install_command(extra)}",
            name=module,
        ) from error
