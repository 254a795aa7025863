import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import voxlens as vx


@pytest.fixture(scope="session")
def sycl_cpu():
    for device in vx.devices():
        if str(device) == "sycl:cpu":
            return device
    pytest.skip("there is no SYCL CPU device")


@pytest.fixture(scope="session")
def python():
    """Runs a program in a new interpreter, without what this one set up, and returns its output."""

    def run(program, **variables):
        inherited = ("OCL_ICD_FILENAMES", "TCM_ENABLE", "VOXLENS_DEVICE")
        environment = {name: value for name, value in os.environ.items() if name not in inherited}
        paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
        with subprocess.Popen(
            [sys.executable, "-c", textwrap.dedent(program)],
            env={**environment, "PYTHONPATH": os.pathsep.join(filter(None, paths)), **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=120)
            except BaseException:
                os.killpg(process.pid, signal.SIGKILL)  # with any child that it forked
                raise
        assert process.returncode == 0, errors
        return output.strip()

    return run
