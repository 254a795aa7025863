import functools
import gc
import importlib.util
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import caching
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


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        action="append",
        choices=list(DEVICES),
        help="run the tests that take a device on this one only; may be repeated",
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Hides the imported libraries from the garbage collector.

    They make about a million objects that live to the end. Walking them would add half a second
    to every full collection, including each that a test asks for.
    """
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Applies --device, and keeps each file's tests together.

    pytest would run all files on one device and then on the next, and so build each file's
    fixtures once for every device.
    """
    files = {path: place for place, path in enumerate(dict.fromkeys(item.path for item in items))}
    if chosen := config.getoption("device"):
        unwanted = DEVICES.keys() - chosen
        config.hook.pytest_deselected(items=[i for i in items if _device_name(i) in unwanted])
        items[:] = [item for item in items if _device_name(item) not in unwanted]
    yield
    items.sort(key=lambda item: files[item.path])


def _device_name(item):
    if hasattr(item, "callspec") and "device" in item.callspec.params:
        return str(item.callspec.params["device"])
    return None


def pytest_sessionstart(session):
    """Fails the run if a device in VOXLENS_TEST_REQUIRE is missing."""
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


@pytest.fixture(scope="session", autouse=True)
def writes_do_not_wait_for_the_disk():
    """Replaces `os.fsync`, whose effect shows only after a power cut, and takes milliseconds.

    `os.fstat` still refuses a closed file. Commands that run as processes keep the real call.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        yield


@pytest.fixture(scope="module", autouse=True)
def cached_references_last_for_one_file():
    yield
    caching.clear()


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

    @functools.cache
    def load(name):
        if (DATA / f"{name}.npy").exists():
            return np.load(DATA / f"{name}.npy")
        if not importlib.util.find_spec("laspy"):
            pytest.skip("the readers' packages are not installed")
        return vx.read(scan_path(name)).points

    return lambda name: load(name).copy()
