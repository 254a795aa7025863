"""What the commands say."""

import os
import sys
from pathlib import Path

from voxlens.runtime import counted

_EXPECTED = (ValueError, TypeError, IndexError, MemoryError, OSError, ImportError)

# The library advises in Python's terms, and of one cloud.
_REWORDED = {
    'Project the cloud first, as with cloud.to_crs("utm")': "Project the files first, with "
    "voxlens convert FILES --to-crs utm --tile-size 1000 -o projected (in Python, "
    'voxlens.map_tiles(lambda cloud: cloud.to_crs("utm"), FILES, "projected") keeps their names)',
    'as with cloud.crs = "EPSG:4326", and project the cloud with cloud.to_crs("utm")': "and "
    "project the files, with voxlens convert FILES --crs EPSG:4326 --to-crs utm --tile-size 1000 "
    '-o projected (in Python, voxlens.map_tiles(lambda cloud: cloud.to_crs("utm"), FILES, '
    '"projected", crs="EPSG:4326") keeps their names)',
    "Bring them into one with to_crs": "Bring them into one first, with voxlens convert FILES "
    "--to-crs CRS --tile-size 1000 -o projected",
    "Set cloud.crs to the one that they are in": "Say which one they are in with --crs",
    "give a voxel size for each axis": "give a voxel size for each axis, as --voxel-size X,Y,Z",
    '; del cloud["withheld"] keeps them': ", since that flag marks them as deleted",
}


def printable(text: str) -> str:
    """Names come from files, and a terminal would obey the control characters in them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def folder_summary(folder: Path, written: list[str], kept: int) -> str:
    """A line on what a run has written to a folder of tiles, and how many it has kept."""
    line = f"{printable(str(folder))}: {', '.join(written)}"
    return f"{line}; {counted(kept, 'finished tile')} kept" if kept else line


def say(message: str) -> None:
    if "columns=" in message:  # the readers advise in Python's terms
        message += " (on the command line, --columns x,y,z,...)"
    for advice, reworded in _REWORDED.items():
        message = message.replace(advice, reworded)
    print(f"voxlens: {printable(message)}", file=sys.stderr)


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror and isinstance(error.filename, str | bytes):
        return f"{os.fsdecode(error.filename)}: {error.strerror}"
    message = " ".join([*str(error).splitlines(), *getattr(error, "__notes__", ())])
    if message and isinstance(error, _EXPECTED):
        return message
    return f"{type(error).__name__}: {message}".removesuffix(": ")
