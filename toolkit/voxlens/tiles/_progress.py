"""The progress bar of every job over tiles."""

from typing import Any


def progress(stage: str, total: int | None, unit: str = "tiles", *, delay: float = 0) -> Any:
    """A tqdm bar that shows only on a terminal, after `delay` seconds, and leaves no line."""
    from tqdm import tqdm

    return tqdm(
        desc=stage,
        total=total,
        unit=f" {unit}",
        unit_scale=unit == "points",
        delay=delay,
        leave=False,
        disable=None,
    )
