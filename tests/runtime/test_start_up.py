import importlib.util
from importlib.util import find_spec

import pytest


def skip_without(packages):
    for name in packages.split(", "):
        if not importlib.util.find_spec(name):
            pytest.skip(f"{name} is not installed")


def test_importing_voxlens_imports_numpy_alone(python):
    loaded = python("""
        import sys, numpy
        before = set(sys.modules)
        import voxlens
        packages = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(sorted(packages - set(sys.stdlib_module_names)))
    """)
    assert loaded == "['voxlens']"


@pytest.mark.parametrize("order", ["open3d, voxlens, dpnp", "dpnp, torch, open3d, voxlens"])
def test_sycl_works_in_any_import_order(python, sycl_cpu, order):
    skip_without(order)
    output = python(f"""
        import {order}
        import numpy as np
        points = np.random.default_rng(0).random((5000, 3))
        grid = voxlens.voxelize(voxlens.asarray(points, "sycl:cpu"), 0.5)
        theirs = open3d.t.geometry.PointCloud(points).voxel_down_sample(0.5)
        print(grid.device, int(grid.counts.sum()), len(grid), len(theirs.point.positions))
    """)
    assert output == "sycl:cpu 5000 8 8"


@pytest.mark.parametrize("order", ["open3d, dpnp", "dpnp, open3d"])
def test_a_process_started_by_a_user_of_open3d_exits_cleanly(python, sycl_cpu, order):
    """Importing Open3D sets TCM_ENABLE, and a TBB that loads under it corrupts the heap at exit."""
    skip_without(order)
    program = f"""
        import numpy, {order}
        points = numpy.random.default_rng(0).random((5000, 3))
        print(int((dpnp.asarray(points) >= 0).sum()))
        open3d.t.geometry.PointCloud(points).voxel_down_sample(0.5)
    """
    assert python(program, TCM_ENABLE="1") == "15000"


@pytest.mark.parametrize("missing", ["driver", "voxlens._sycl"])
def test_without_sycl_the_host_works_after_one_warning(python, missing):
    if missing == "driver" and find_spec("voxlens._sycl") and not find_spec("dpctl"):
        pytest.skip("the wheel does not warn a user who left out its sycl extra")
    variables = {"CUDA_VISIBLE_DEVICES": "", "ONEAPI_DEVICE_SELECTOR": "!*:*"}
    program = f"""
        import sys, warnings
        sys.modules[{missing!r}] = None
        import voxlens as vx
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            grids = [vx.voxelize([[0, 0, 0], [5, 0, 0]], 1) for _ in range(2)]
        assert [(str(grid.device), len(grid)) for grid in grids] == [("host", 2)] * 2
        print(len(caught), caught[0].message)
        try:
            vx.voxelize([[0, 0, 0]], 1, device="sycl:cpu")
        except vx.DeviceError as error:
            print(error)
    """
    warning, error = python(program, **variables).splitlines()
    assert warning.startswith("1 ")
    for message in (warning, error):
        assert "host" in message
        assert "pip install" in message or "scripts/run" in message


def test_the_sycl_build_without_its_extra_gives_no_warning(python, sycl_cpu):
    program = """
        import sys, warnings
        sys.modules["dpctl"] = None
        warnings.simplefilter("error")
        import voxlens as vx
        print(vx.voxelize([[0, 0, 0]], 1).device)
        try:
            vx.voxelize([[0, 0, 0]], 1, device="sycl:cpu")
        except vx.DeviceError as error:
            print(error)
    """
    device, error = python(program, CUDA_VISIBLE_DEVICES="").splitlines()
    assert device == "host" and 'pip install "voxlens[sycl]"' in error


def test_a_block_over_the_devices_largest_allocation_is_refused_as_such(python, sycl_cpu):
    program = """
        import voxlens as vx
        try:
            vx.HashSet(2**25, "int64", 3, "sycl:cpu")
        except MemoryError as error:
            print(error)
    """
    output = python(program, CL_CONFIG_CPU_FORCE_MAX_MEM_ALLOC_SIZE="512MB")
    assert f"the device's largest allocation is {2**29}" in output


def test_a_missing_pytorch_is_reported_with_its_cure(python):
    assert "[torch]" in python("""
        import sys
        sys.modules["torch"] = None
        try:
            import voxlens.torch
        except ImportError as error:
            print(error)
    """)


def test_pytorch_may_be_imported_before_the_environments_own_libraries(python):
    skip_without("torch")
    assert python("import torch, sqlite3; print(sqlite3.connect(':memory:').total_changes)") == "0"
