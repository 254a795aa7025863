#!/usr/bin/env python3
"""Downloads the public scans of scans.toml that are missing, and checks every SHA-256."""

import argparse
import hashlib
import http.client
import os
import sys
import tomllib
import urllib.request
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDER = os.environ.get("VOXLENS_TEST_DATA", HERE.parents[1] / "shared" / "data")
SERVER = "https://raw.githubusercontent.com"


def fetch(url: str, checksum: str, path: Path) -> None:
    if path.exists():
        if hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
            raise ValueError(f"{path} is another file than the tests expect: move it away")
        return
    with urllib.request.urlopen(url, timeout=60) as response:
        content = response.read()
    if (found := hashlib.sha256(content).hexdigest()) != checksum:
        raise ValueError(f"its SHA-256 is {found}, but the tests expect {checksum}")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")  # so that no test reads half a scan
    partial.write_bytes(content)
    partial.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER, help="default: %(default)s")
    parser.add_argument("--server", default=SERVER, help="a mirror of %(default)s")
    parser.add_argument(
        "--list", type=Path, default=HERE / "scans.toml", help="a list in the format of scans.toml"
    )
    options = parser.parse_args()

    failures = 0
    for repository, scans in tomllib.loads(options.list.read_text(encoding="utf-8")).items():
        for name, (path_there, checksum) in scans.items():
            url = f"{options.server}/{repository}/HEAD/{path_there}"
            try:
                fetch(url, checksum, options.folder / name)
            except (OSError, ValueError, http.client.HTTPException) as error:
                print(f"{name}, from {url}: {error}", file=sys.stderr)
                failures += 1
    if failures:
        return 1
    print(f"The scans are in {options.folder}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
