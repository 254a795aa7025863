import numpy as np
import pytest

import operations
import voxlens as vx

core = pytest.importorskip("open3d").core


@pytest.mark.parametrize("name", operations.OPERATIONS)
@pytest.mark.parametrize(
    "convert",
    [core.Tensor, lambda a: core.Tensor(np.repeat(a, 2, axis=0))[1::2]],
    ids=["contiguous", "strided"],
)
def test_tensors_give_tensors(device, name, convert):
    results = operations.run(name, convert, device)
    assert all(type(tensor) is core.Tensor for tensor in results)
    operations.assert_as_on_host(name, results, core.Tensor.numpy)


def test_asarray_shares_memory():
    array = np.zeros(3)
    tensor = vx.asarray(array, "host", array_type="open3d")
    assert np.shares_memory(tensor.numpy(), array)
    assert np.shares_memory(vx.asarray(tensor, "host"), array)


def test_empty_tensors(device):
    none = core.Tensor.empty((0, 3), core.float32)
    assert tuple(vx.knn(none, none, 2, device=device)[1].shape) == (0, 2)


def test_an_open3d_device():
    assert vx.voxelize([[0, 0]], 1, device=core.Device("CPU:0")).device.is_cpu
    with pytest.raises(vx.DeviceError, match="CUDA:99"):
        vx.voxelize([[0, 0]], 1, device=core.Device("CUDA:99"))
