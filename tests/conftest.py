import importlib.util
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import voxlens as vx

DATA = Path(os.environ.get("VOXLENS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))

# A shell's background jobs start with Ctrl-C ignored, and would pass that on to what they run.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "voxlens",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("voxlens")


def _devices():
    present = {str(device): device for device in vx.devices()}
    if "sycl:cpu" in present:
        present["sycl:cpu-as-gpu"] = present["sycl:cpu"]._with_gpu_schedule()
    return present


DEVICES = _devices()


def pytest_sessionstart(session):
    """Where a device is promised, its absence is a failure and not a shorter run."""
    for name in os.environ.get("VOXLENS_TEST_REQUIRE", "").split():
        try:
            vx.memory_stats(name)
        except vx.DeviceError as error:
            pytest.exit(f"VOXLENS_TEST_REQUIRE: {error}", returncode=1)


def pytest_report_header():
    return f"voxlens devices: {', '.join(DEVICES)}"


@pytest.fixture(scope="session", params=list(DEVICES))
def device(request):
    """Every device present, and the SYCL CPU device a second time with the GPU schedules."""
    return DEVICES[request.param]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def scan_path():
    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is not in VOXLENS_TEST_DATA; see docs/testing.md")
        return DATA / name

    return find


@pytest.fixture(scope="session")
def scan_points(scan_path):
    """A real scan's points. A machine without the readers can have them as NAME.npy instead."""

    def load(name):
        if (DATA / f"{name}.npy").exists():
            return np.load(DATA / f"{name}.npy")
        if not importlib.util.find_spec("laspy"):
            pytest.skip("the readers' packages are not installed")
        return vx.read(scan_path(name)).points

    return load
