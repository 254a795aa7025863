"""Most Intel GPUs have no float64. Here it is hidden from the SYCL runtime itself."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def without_float64(python, sycl_cpu, tmp_path_factory):
    library = tmp_path_factory.mktemp("preload") / "hide_float64.so"
    source = Path(__file__).with_name("hide_float64.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    return lambda program: python(
        program, LD_PRELOAD=str(library), LD_LIBRARY_PATH=f"{sys.prefix}/lib"
    )


def test_the_runtime_itself_refuses_a_kernel_with_doubles(without_float64):
    output = without_float64("""
        import dataclasses
        import voxlens as vx
        device = vx.HashSet(1, "int32", 1, "sycl:cpu").device
        for asked in device, dataclasses.replace(device, has_float64=True):
            try:
                vx.knn([[0.0, 0, 0]], [[1.0, 0, 0]], 1, device=asked)
            except (vx.DeviceError, OSError) as error:
                print(type(error).__name__, error)
    """)
    ours, theirs = output.splitlines()
    assert ours.startswith("DeviceError sycl:cpu has no float64")
    assert theirs.startswith("OSError") and "fp64" in theirs


def test_every_float32_operation_runs_on_the_gpu_schedule(without_float64):
    output = without_float64("""
        import numpy as np
        import operations
        import voxlens as vx
        device = vx.HashSet(1, "int32", 1, "sycl:cpu").device._with_gpu_schedule()
        for name in operations.OPERATIONS:
            operations.assert_as_on_host(name, operations.run(name, device=device))

        # Voxel numbers of 32 bits, of 64, and of three columns.
        for far in 1e2, 1e5, 1e12:
            assert len(vx.voxelize(np.float32([[0] * 3, [far] * 3]), 1, device=device)) == 2
        colors = np.uint8([[250] * 3, [253] * 3, [250] * 3])
        cloud = vx.PointCloud(np.zeros((3, 3), np.float32), {"colors": colors, "label": [2, 2, 6]})
        thinned = vx.voxel_downsample(cloud, 1, device=device)
        assert (thinned["colors"][0, 0], thinned["label"][0]) == (251, 2)

        # A terrain is float64 elsewhere, since float32 cannot hold its centres on a map.
        x, y = np.indices((30, 30)).reshape(2, -1) * 2
        slope = np.float32([x + 500_000, y + 4_900_000, 0.3 * x - 0.2 * y]).T
        levels = [vx.terrain(slope, 0.7, device=each).values for each in (device, "host")]
        np.testing.assert_allclose(*levels, atol=1e-3)

        keys = np.arange(3000).reshape(-1, 3)
        for layout in "linear", "slab":
            table = vx.HashMap(10, np.int64, 3, np.float32, (), device, layout=layout)
            table.accumulate(np.r_[keys, keys], np.float32(1.5))
            table.erase(keys[:100])
            table.rehash()
            assert table.stats().size == 900 and table.trace(keys[100])[-1].key_matched
            assert (table.items()[1] == 3).all() and table.bucket_sizes().sum() == 900
        print(device.has_float64)
    """)
    assert output == "False"
