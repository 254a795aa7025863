"""A context takes hundreds of megabytes of a GPU, so none may be opened on one that is not used."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import voxlens as vx

HERE = Path(__file__).parent
WORK = [f"{step} on 1" for step in ("allocate", "allocate", "fill", "wait", "wait", "free")]


@pytest.fixture(scope="module")
def use_second_gpu(tmp_path_factory):
    """The CUDA back end's own source, linked to a mock of a driver that has two GPUs."""
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not on PATH")
    folder = tmp_path_factory.mktemp("two_gpus")
    library = ["-shared", "-Xcompiler=-fPIC", "-Xlinker=-zlazy", f"-I{HERE.parents[1] / 'native'}"]
    for step in [
        [*library, HERE / "two_gpus.cpp", "-o", "libcuda.so.1"],
        # Only a library may leave undefined what the mock lacks, and the program never calls.
        [*library, "-x=cu", HERE / "use_second_gpu.cpp", "-o", "libuse.so"],
        ["libuse.so", "-Xlinker=--allow-shlib-undefined", "-o", "use"],
    ]:
        nvcc = ["nvcc", "-std=c++20", "-cudart=none", "-cudadevrt=none", "--no-device-link"]
        subprocess.run([*nvcc, *step], cwd=folder, check=True)

    def run(*arguments):
        mocked = {"LD_LIBRARY_PATH": str(folder), "LD_PRELOAD": str(folder / "libcuda.so.1")}
        output = subprocess.check_output([folder / "use", *arguments], env=mocked, text=True)
        return output.splitlines()

    return run


def test_the_second_gpu_alone_gets_a_context(use_second_gpu):
    assert use_second_gpu() == ["context on 1", *WORK, "back on 0"]


def test_the_callers_own_choice_of_gpu_is_kept(use_second_gpu):
    assert use_second_gpu("0") == ["context on 0", "context on 1", *WORK, "back on 0"]
    assert use_second_gpu("1") == ["context on 1", *WORK, "back on 1"]


def test_a_real_driver_finds_the_thread_as_it_was():
    gpus = [device for device in vx.devices() if device.backend == "cuda"]
    if not gpus:
        pytest.skip("there is no CUDA device")
    program = """
import ctypes, sys, voxlens as vx
driver, last = ctypes.CDLL("libcuda.so.1"), int(sys.argv[1])

def is_open(gpu):
    flags, active = ctypes.c_uint(), ctypes.c_int()
    assert driver.cuDevicePrimaryCtxGetState(gpu, ctypes.byref(flags), ctypes.byref(active)) == 0
    return bool(active.value)

vx.devices()
assert not any(map(is_open, range(last + 1)))
assert len(vx.voxelize([[0, 0, 0], [2, 0, 0]], 1, device=f"cuda:{last}")) == 2
vx.empty_cache(f"cuda:{last}")
assert list(filter(is_open, range(last + 1))) == [last]
current = ctypes.c_void_p()
assert driver.cuCtxGetCurrent(ctypes.byref(current)) == 0 and current.value is None
"""
    subprocess.run([sys.executable, "-c", program, str(len(gpus) - 1)], check=True)
