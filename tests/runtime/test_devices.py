import dataclasses
import pickle

import numpy as np
import pytest

import operations
import voxlens as vx

NAMES = [str(device) for device in vx.devices()]


def chosen(device=None):
    return str(vx.voxelize([[0, 0, 0]], 1, device=device).device)


def test_the_list():
    assert NAMES[-1] == "host"
    assert len(set(NAMES)) == len(NAMES)
    for device in vx.devices():
        assert str(device).partition(":")[0] == device.backend
        assert (device.queue is not None) == (device.backend == "sycl")
        assert chosen(device) == chosen(str(device)) == str(device)
        assert pickle.loads(pickle.dumps(device)) == device


def test_cpu_is_sycl_where_present():
    assert chosen("cpu") == ("sycl:cpu" if "sycl:cpu" in NAMES else "host")


def test_the_default_is_the_variable_or_else_the_first_with_doubles(monkeypatch):
    for name in NAMES:
        monkeypatch.setenv("VOXLENS_DEVICE", name)
        assert (chosen(), chosen("host")) == (name, "host")
    monkeypatch.setenv("VOXLENS_DEVICE", "cuda:99")
    with pytest.raises(vx.DeviceError, match=r"VOXLENS_DEVICE.*cuda:99"):
        chosen()
    monkeypatch.delenv("VOXLENS_DEVICE")
    assert chosen() == next(str(device) for device in vx.devices() if device.has_float64)


@pytest.mark.parametrize("name", ["cuda:99", "sycl:gpu:99", "host:1", "tpu", "cuda:-1", ""])
def test_an_absent_device_is_never_swapped_for_another(name):
    assert issubclass(vx.DeviceError, ValueError)
    for operation in operations.OPERATIONS:
        with pytest.raises(vx.DeviceError, match=f"{name!r}.*{', '.join(NAMES)}"):
            operations.run(operation, device=name)


@pytest.mark.parametrize("device", [0, 1.5, object()], ids=type)
def test_something_that_is_no_device(device):
    with pytest.raises(TypeError, match="device is"):
        chosen(device)


@pytest.mark.parametrize("name", operations.OPERATIONS)
def test_a_device_without_doubles_takes_float32_and_refuses_float64(device, name):
    def widened(array):
        return array.astype(np.float64) if array.dtype.kind == "f" else array

    limited = dataclasses.replace(device, has_float64=False)
    operations.assert_as_on_host(name, operations.run(name, device=limited))
    if name == "volume":  # its kernels work in float32 offsets, whatever it is given
        found, expected = (operations.run(name, widened, each)[0] for each in (limited, "host"))
        np.testing.assert_allclose(found, expected, rtol=1e-6)
        return
    with pytest.raises(vx.DeviceError, match=r"no float64.*float32"):
        operations.run(name, widened, limited)
