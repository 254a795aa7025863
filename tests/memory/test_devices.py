"""The list of devices, and choosing one."""

import numpy as np
import pytest

import voxlens as vx


def test_devices_come_best_first_and_go_by_their_names():
    devices = vx.devices()
    names = list(map(str, devices))
    assert names[-1] == "host"
    assert len(set(names)) == len(names)
    for name, device in zip(names, devices, strict=True):
        assert name.partition(":")[0] == device.backend
        assert (device.queue is None) == (device.backend != "sycl")
        assert vx.HashSet(1, np.int32, 1, name).device == device
    if "cuda:0" in names and "sycl:cpu" in names:
        assert names.index("cuda:0") < names.index("sycl:cpu")
    cpu = "sycl:cpu" if "sycl:cpu" in names else "host"
    assert str(vx.HashSet(1, np.int32, 1, "cpu").device) == cpu


def test_the_environment_names_the_default(monkeypatch):
    monkeypatch.setenv("VOXLENS_DEVICE", "host")
    assert str(vx.HashSet(1, np.int32, 1).device) == "host"


@pytest.mark.parametrize("name", ["cuda:99", "sycl:gpu:99", "abacus"])
def test_an_absent_device_is_never_swapped_for_another(name):
    for call in (vx.memory_stats, vx.empty_cache, lambda device: vx.asarray([1], device)):
        with pytest.raises(vx.DeviceError, match=f"{name}.*there are: .*host"):
            call(name)


def test_shared_memory_needs_sycl():
    with pytest.raises(vx.DeviceError, match="SYCL"):
        vx.asarray([1], "host", shared=True)


def test_pytorch_dtypes_make_a_table_of_tensors(device):
    torch = pytest.importorskip("torch")
    table = vx.HashMap(4, torch.int32, 1, torch.float32, 1, device)
    table.insert(torch.tensor([5]), torch.tensor([0.5]))
    values = table.value_tensor()
    values *= 3
    assert values.is_cuda == table.is_cuda
    assert table.clone().items()[1].tolist() == [[1.5]]
