"""Optional packages, imported on first use."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra of voxlens provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {module} ({error}). Install it by running, in a clone of voxlens: "
            f'pip install ".[{extra}]"',
            name=module,
        ) from error
