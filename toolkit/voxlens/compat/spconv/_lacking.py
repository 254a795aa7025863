"""The error for what spconv has, and its stand-in does not."""

from typing import Any


def lacks(what: str) -> str:
    return f"voxlens.compat.spconv has no {what}. docs/coming-from.md lists what it has"


def refuse_options(**options: Any) -> None:
    """Refuse each of spconv's options that is set."""
    for name, value in options.items():
        if value:
            raise NotImplementedError(lacks(f"option {name}"))
