"""Against a server of the test's own."""

import functools
import hashlib
import http.server
import re
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LISTED = {
    name: checksum
    for scans in tomllib.loads((ROOT / "scripts/scans.toml").read_text(encoding="utf-8")).values()
    for name, (_, checksum) in scans.items()
}


@pytest.fixture
def served(tmp_path):
    (folder := tmp_path / "served/owner/project/HEAD/data").mkdir(parents=True)
    lines = ['["owner/project"]']
    for name in ("a", "b"):
        (folder / name).write_text(name)
        checksum = hashlib.sha256(name.encode()).hexdigest()
        lines.append(f'"sweeps/{name}.bin" = ["data/{name}", "{checksum}"]')
    (tmp_path / "list.toml").write_text("\n".join(lines))
    return folder


@pytest.fixture
def fetch(served, tmp_path, monkeypatch):
    """Gives the status, the errors, and the files that the folder then holds."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("VOXLENS_TEST_DATA", str(tmp_path / "scans"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")

    def run():
        address = f"http://127.0.0.1:{server.server_port}"
        options = ["--server", address, "--list", tmp_path / "list.toml"]
        command = [sys.executable, ROOT / "scripts/fetch_scans.py", *options]
        done = subprocess.run(command, capture_output=True, text=True)
        files = {path.name: path.read_text() for path in (tmp_path / "scans/sweeps").iterdir()}
        return done.returncode, done.stderr, files

    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield run
        server.shutdown()


def test_scans_are_fetched_once(fetch, served):
    assert fetch() == (0, "", {"a.bin": "a", "b.bin": "b"})
    (served / "a").unlink()
    assert fetch() == (0, "", {"a.bin": "a", "b.bin": "b"})


@pytest.mark.parametrize(("damage", "cause"), [(Path.unlink, "404"), (Path.touch, "SHA-256")])
def test_a_scan_that_has_gone_or_changed_fails_and_the_others_come(fetch, served, damage, cause):
    (served / "a").write_text("changed")
    damage(served / "a")
    status, errors, files = fetch()
    assert (status, files) == (1, {"b.bin": "b"})
    assert re.fullmatch(f"sweeps/a.bin, from .*/data/a: .*{cause}.*\n", errors)


def test_another_file_under_a_scans_name_is_left_alone(fetch, tmp_path):
    (tmp_path / "scans/sweeps").mkdir(parents=True)
    (tmp_path / "scans/sweeps/a.bin").write_text("mine")
    status, errors, files = fetch()
    assert (status, files) == (1, {"a.bin": "mine", "b.bin": "b"})
    assert "move it away" in errors


def test_the_checksums_are_those_of_the_scans_at_hand(scan_path):
    found = {name: hashlib.sha256(scan_path(name).read_bytes()).hexdigest() for name in LISTED}
    assert found == LISTED


def test_every_scan_that_a_test_names_and_finds_is_listed(scan_path):
    folder = scan_path("isprs").parent
    code = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("*.py"))
    at_hand = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    named = {name for name in at_hand if f'"{name}"' in code}
    assert "lone_star.laz" in named
    assert named <= set(LISTED)
