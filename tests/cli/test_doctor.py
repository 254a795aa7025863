import os
import subprocess
import sys

import numpy as np

import voxlens as vx


def test_every_device_is_tested(voxlens):
    status, out, _ = voxlens("doctor")
    passed = [line.split()[0] for line in out.splitlines() if line.endswith("self-test passed")]
    assert (status, passed) == (0, [str(device) for device in vx.devices()])
    assert vx.__version__ in out and np.__version__ in out
    assert "sycl:gpu:0" in out or ("libze_loader" in out and "'render' group" in out)


def test_a_wrong_answer_fails_the_self_test(voxlens, monkeypatch):
    monkeypatch.setattr(vx, "index_add", lambda dst, *_, **__: dst)
    outcome = voxlens("doctor", "--device", "host")
    assert outcome.failed_with("self-test failed on host")
    assert "FAILED: index_add gave a wrong answer" in outcome.out


def test_an_absent_default_device_is_a_failure(voxlens, monkeypatch):
    monkeypatch.setenv("VOXLENS_DEVICE", "cuda:99")
    outcome = voxlens("doctor")
    assert outcome.failed_with("VOXLENS_DEVICE", "cuda:99") and "self-test passed" in outcome.out


def test_missing_sycl_comes_with_its_fix():
    hidden = os.environ | {"ONEAPI_DEVICE_SELECTOR": "!*:*"}
    command = [sys.executable, "-m", "voxlens", "doctor"]
    done = subprocess.run(command, env=hidden, capture_output=True, text=True)
    [line] = [line for line in done.stdout.splitlines() if line.startswith("  sycl")]
    assert done.returncode == 0 and "not available" in line and "To get SYCL" in line
