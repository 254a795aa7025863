import os
import subprocess
import sys

import pytest

import voxlens as vx


def test_module_runs_as_a_program():
    done = subprocess.run(
        [sys.executable, "-m", "voxlens", "--version"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, f"voxlens {vx.__version__}\n")


@pytest.mark.parametrize("command", ["explore", "inspect", "downsample", "compare", "doctor"])
def test_every_command_has_help(voxlens, command):
    assert command in voxlens("--help").out
    status, out, _ = voxlens(command, "--help")
    assert status == 0 and out.startswith(f"usage: voxlens {command}")


@pytest.mark.parametrize(
    "line",
    [
        "",
        "shrink",
        "inspect --nonsense",
        "inspect --figure out.laz",
        *(f"inspect --voxel-size={size}" for size in ("0", "-1", "nan", "inf", "0,1")),
    ],
)
def test_wrong_usage_is_status_2(voxlens, line):
    status, out, err = voxlens(*line.split())
    assert (status, out) == (2, "") and "usage:" in err


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (KeyboardInterrupt(), "interrupted"),
        (MemoryError(), "MemoryError"),
        (KeyError(3), "KeyError"),
    ],
)
def test_any_failure_is_one_line(voxlens, monkeypatch, error, words):
    def fail():
        raise error

    monkeypatch.setattr(vx, "sample_scan", fail)
    assert voxlens("inspect").failed_with(words)


def test_control_characters_in_a_name_do_not_reach_the_terminal(voxlens):
    assert voxlens("inspect", "a\x1b[2J\né.laz").failed_with(r"a\x1b[2J\né.laz")


def test_a_closed_pipe_is_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "voxlens", "doctor"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
