"""Users' own code finds keys through voxlens/lookup.hpp."""

import ctypes
import gc
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import voxlens as vx

EXAMPLE = Path(__file__).parents[2] / "examples" / "cast_rays.py"


@pytest.fixture(scope="module")
def find(tmp_path_factory):
    library = tmp_path_factory.mktemp("header") / "find_keys.so"
    options = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-shared", "-fPIC"]
    source = Path(__file__).with_name("find_keys.cpp")
    subprocess.run(["g++", *options, "-I", vx.get_include(), source, "-o", library], check=True)
    function = ctypes.CDLL(library).find
    return lambda view, keys: [function(view, key.ctypes) for key in keys.astype(np.int64)]


@pytest.mark.parametrize("layout", ["linear", "slab"])
@pytest.mark.parametrize("hash", ["default", "open3d", "spatial"])
@pytest.mark.parametrize(
    ("dtype", "columns"), [("int16", 2), ("int32", 1), ("int32", 3), ("int64", 2)]
)
def test_it_finds_what_the_table_finds(find, rng, layout, hash, dtype, columns):
    keys = rng.integers(-300, 300, (600, columns))
    table = vx.HashSet(400, dtype, columns, "cpu", layout=layout, hash=hash, max_load_factor=0.9)
    table.insert(keys[:400])
    table.erase(keys[:100])
    expected, view = table.find(keys)[0].tolist(), table.device_view()
    del table
    gc.collect()
    vx.empty_cache("cpu")
    assert find(view, keys) == expected
    if dtype != "int64":
        assert set(find(view, keys + 2**32)) == {-1}


def test_the_example_casts_rays_as_numpy_does(device, rng):
    example = runpy.run_path(str(EXAMPLE))
    if not shutil.which(compiler := example["COMPILERS"][device.backend].split()[0]):
        pytest.skip(f"{compiler} is not on PATH")
    if device.is_cpu and device._gpu_schedule:
        pytest.skip("the example has one schedule")
    library, points = example["build"](device.backend), rng.normal(0, 20, (9000, 3))
    lines = rng.normal(0, 20, (500, 6)).astype(np.float32)
    for layout in "linear", "slab":
        grid = vx.voxelize(points, 1, layout=layout, device=device)
        hits = example["cast"](library, grid.table, lines, 60)
        assert np.array_equal(hits, example["cast_with_numpy"](grid.keys, lines, 60))
        assert 0.1 < np.mean(hits >= 0) < 0.9
