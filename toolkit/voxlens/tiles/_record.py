"""The hidden record of what made each tile of a folder.

It is JSON Lines: `{"version": 1}`, and then an `Entry` a line. A tile's line is added before the
tile takes its name, so that a kill leaves no tile that the record does not know.
"""

import hashlib
import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from voxlens.io import discard_partials, replacing
from voxlens.runtime import check_format_version

RECORD_NAME = ".voxlens-tiles.jsonl"
VERSION = 1


class Entry(NamedTuple):
    """`job`, `source`, `survey` and `inputs` are digests.

    Attributes:
        tile: the file's name.
        command: `"annotate"`, `"compare"` or `"map_tiles"`.
        job: of the options. It is empty once no later run may keep the tile.
        source: of the input's path.
        survey: of all the inputs' paths, sizes and times, which can be compared without reading.
        inputs: of the contents that decided the tile: its input's, and those it borrowed from.
        size: of the file. So are `modified_ns` and `sha256`.
    """

    tile: str
    command: str
    job: str
    source: str
    survey: str
    inputs: str
    size: int
    modified_ns: int
    sha256: str


class Record:
    """Only the run that has claimed the folder may change it."""

    def __init__(self, folder: Path) -> None:
        self._path, self._is_tidy = folder / RECORD_NAME, False
        # Of several entries for one name, the last may be of a tile that never arrived.
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        header, *lines = self._path.read_bytes().split(b"\n") if self._path.is_file() else [b""]
        if not (version := _version_in(header)):
            return
        check_format_version(version, VERSION, str(self._path))
        for line in lines:
            with suppress(ValueError, TypeError):  # a line that a full disk cut short
                entry = Entry(**json.loads(line))
                self._entries[entry.tile].append(entry)

    def has_written(self, path: Path) -> bool:
        """Whether a run has written a tile at this path."""
        return path.name in self._entries and path.parent.samefile(self._path.parent)

    def entry_of(self, path: Path) -> Entry | None:
        """What made the file that is there. A copy has another time, but the same contents."""
        status = path.stat()
        entries = [
            e for e in reversed(self._entries.get(path.name, [])) if e.size == status.st_size
        ]
        if untouched := [e for e in entries if e.modified_ns == status.st_mtime_ns]:
            return untouched[0]
        contents = checksum(path) if entries else None
        return next((entry for entry in entries if entry.sha256 == contents), None)

    def announce(self, entry: Entry) -> None:
        """Adds the line of a tile that is about to be moved into the folder."""
        if not self._is_tidy:
            self.save()
        try:
            with self._path.open("ab") as stream:
                stream.write(_line(entry._asdict()))
                stream.flush()
                os.fsync(stream.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from error

    def confirm(self, entry: Entry) -> None:
        """Notes that the announced tile is now in the folder."""
        self._entries[entry.tile] = [entry]

    def has_tiles_of(self, command: str) -> bool:
        return any(e.command == command for each in self._entries.values() for e in each)

    def retire(self, command: str) -> None:
        """Marks all that this command has written so far, so that no later run keeps it."""
        for entries in self._entries.values():
            entries[:] = [e._replace(job="") if e.command == command else e for e in entries]
        self.save()

    def save(self) -> None:
        """Rewrites the record, without the tiles that have been replaced or removed."""
        discard_partials([self._path])
        with replacing(self._path) as stream:
            stream.write(_line({"version": VERSION}))
            for name, entries in self._entries.items():
                if (self._path.parent / name).exists():
                    stream.writelines(_line(entry._asdict()) for entry in entries)
        self._is_tidy = True


def checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _version_in(header: bytes) -> int | None:
    """None if the record is damaged, in which case no tile is kept."""
    try:
        return int(json.loads(header)["version"])
    except (ValueError, TypeError, KeyError):
        return None


def _line(fields: dict) -> bytes:
    return json.dumps(fields).encode() + b"\n"
