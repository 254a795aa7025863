"""Tables, masked arrays, and arrays on GPUs that this build cannot reach."""

import dataclasses
import types
import warnings

import numpy as np
import pytest

import voxlens as vx
from voxlens.runtime import _backends, _intake, choose_device


def test_a_cloud_refuses_masked_entries():
    values = np.ma.masked_equal([[1.0, 2, 3], [1, 2, -9999]], -9999)
    with pytest.raises(ValueError, match="points has masked entries"):
        vx.PointCloud(values)
    with pytest.raises(ValueError, match="'height' has masked entries"):
        vx.PointCloud(values.data, {"height": values[:, 2]})
    assert len(vx.PointCloud(values[:1], {"height": values[:1, 2]})) == 1


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_columns_are_numbers(backend):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": [0.5, 7.5, 7.25], "y": [1, 2, 2], "z": [3.0, 4, None]})
    frame = frame.convert_dtypes(dtype_backend=backend)
    cloud = vx.PointCloud(frame, {"label": frame["y"], "seen": frame["y"] > 1, "z2": frame["z"]})
    np.testing.assert_equal(cloud.points, [[0.5, 1, 3], [7.5, 2, 4], [7.25, 2, np.nan]])
    assert [values.dtype.kind for values in cloud.attributes.values()] == ["i", "b", "f"]
    assert vx.voxelize(frame, 1).inverse.tolist() == [0, 1, -1]
    assert vx.voxelize(frame[["x", "y"]], 1).keys.tolist() == [[0, 1], [7, 2]]


@pytest.mark.parametrize("hip", ["6.4", None], ids=["ROCm", "no CUDA build"])
def test_an_unreachable_tensor_passes_through_host_memory_with_one_warning(hip, monkeypatch):
    torch = pytest.importorskip("torch")

    class OnGpu(torch.Tensor):
        is_cuda, is_cpu = True, False

    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setitem(_backends._State.found, "cuda", [])
    _intake._warn_once.cache_clear()
    dst, src = torch.zeros(2).as_subclass(OnGpu), torch.ones(3).as_subclass(OnGpu)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        vx.index_add(dst, [1, 1, 0], src, device="host")
        out = vx.index_reduce(src, [1, 1, 0], device="host")
    assert dst.tolist() == out.tolist() == [1, 2]
    assert ["host memory" in str(warning.message) for warning in caught] == [True]


def test_cuda_without_a_number_is_the_current_gpu(monkeypatch):
    driver, host = types.SimpleNamespace(current_device=lambda: 1), choose_device("host")
    gpus = [dataclasses.replace(host, name=f"cuda:{i}", _native=driver) for i in range(2)]
    monkeypatch.setitem(_backends._State.found, "cuda", gpus)
    assert [choose_device(name).name for name in ("cuda", "cuda:0")] == ["cuda:1", "cuda:0"]
