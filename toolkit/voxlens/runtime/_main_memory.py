"""How much more memory Linux will really give. It grants more than that, and then kills."""

import contextlib
import math
import re
from pathlib import Path

ROOT = Path("/")
WORTH_ASKING = 64 << 20  # bytes, which take far longer to fill than these files do to read
# For control groups of version 2 and 1: their folder, limit, use, and their statistics' prefix.
_CONTROLLERS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def available_bytes(held: int) -> float:
    """Of the `held` bytes that were granted before, the untouched will still claim their share."""
    try:
        free = 1024 * _entry(ROOT / "proc/meminfo", "MemAvailable")
        resident = 1024 * _entry(ROOT / "proc/self/status", "RssAnon")
        groups = (ROOT / "proc/self/cgroup").read_text().splitlines()
    except (OSError, IndexError):
        return math.inf  # not Linux
    for _, controller, group in (line.split(":", 2) for line in groups):
        if controller not in _CONTROLLERS:
            continue
        top, limit, use, prefix = _CONTROLLERS[controller]
        own = Path(group.lstrip("/"))
        for folder in (ROOT / top / each for each in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError, IndexError):  # it sets no limit
                room = int((folder / limit).read_text()) - int((folder / use).read_text())
                lists = f"{prefix}active_file", f"{prefix}inactive_file"
                free = min(free, room + sum(_entry(folder / "memory.stat", n) for n in lists))
    return max(free - max(held - resident, 0), 0)


def _entry(path: Path, name: str) -> int:
    return int(re.findall(rf"^{name}:?\s+(\d+)", path.read_text(), re.M)[0])
