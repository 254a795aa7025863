"""How much more memory Linux can really supply.

Linux overcommits: it grants more than it has, and kills the process when the pages are touched.
"""

import contextlib
import math
import re
from pathlib import Path

ROOT = Path("/")
# Only allocations of this many bytes are checked. Filling them takes far longer than the check.
WORTH_ASKING = 64 << 20
# For cgroups v2 and v1: the folder, the files of the limit and the usage, and memory.stat's prefix.
_CONTROLLERS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def available_bytes(held: int) -> float:
    """Return the free bytes, within the limits of the process's control groups.

    `held` is what the pool was granted before. The part of it that is not yet resident will still
    need memory, so it is subtracted.
    """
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
            with contextlib.suppress(OSError, ValueError, IndexError):  # the group has no limit
                room = int((folder / limit).read_text()) - int((folder / use).read_text())
                lists = f"{prefix}active_file", f"{prefix}inactive_file"
                free = min(free, room + sum(_entry(folder / "memory.stat", n) for n in lists))
    return max(free - max(held - resident, 0), 0)


def _entry(path: Path, name: str) -> int:
    return int(re.findall(rf"^{name}:?\s+(\d+)", path.read_text(), re.M)[0])
