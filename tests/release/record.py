"""Records the installed release in a folder beside this file, which the tests then hold to.

Run it once for each release, with every extra installed: python tests/release/record.py
"""

import json
import warnings
from pathlib import Path

import interface
import stored

import voxlens as vx


def write_json(path, entries):
    """An entry a line."""
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of withheld points, and of what a format cannot hold
    release = Path(__file__).parent / vx.__version__
    files, modules = release / "files", release / "interface"
    files.mkdir(parents=True)
    modules.mkdir()
    stored.make(files)
    held = {path.name: stored.contents(stored.opened(path)) for path in sorted(files.iterdir())}
    write_json(release / "contents.json", held)
    code = interface.code_in_user_docs(Path(__file__).parents[2])
    for name in interface.MODULES:
        write_json(modules / f"{name}.json", interface.documented(interface.listing(name), code))
