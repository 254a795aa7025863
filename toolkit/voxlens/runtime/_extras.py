"""Optional packages, imported on first use."""

import importlib
from types import ModuleType


def install_command(extra: str | None) -> str:
    """By name, which pip takes for the installed voxlens. A path would rebuild it, without SYCL."""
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
