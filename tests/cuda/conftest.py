import contextlib

import pytest

import voxlens as vx


@pytest.fixture(scope="session", autouse=True)
def gpu():
    try:
        vx.memory_stats("cuda:0")
    except vx.DeviceError:
        pytest.skip("there is no CUDA device")
    return "cuda:0"


class PyTorch:
    name = "torch"

    def __init__(self):
        self.module = pytest.importorskip("torch")

    def put(self, array):
        return self.module.tensor(array, device="cuda:0")

    def get(self, array):
        assert array.is_cuda
        return array.cpu().numpy()

    def address(self, array):
        return array.data_ptr()

    @contextlib.contextmanager
    def side_stream(self, wait=True):
        if wait:
            self.module.cuda.synchronize()
        with self.module.cuda.stream(self.module.cuda.Stream()):
            yield
        self.module.cuda.synchronize()

    def keep_stream_busy(self, cycles):
        self.module.cuda._sleep(cycles)


class CuPy:
    name = "cupy"

    def __init__(self):
        self.module = pytest.importorskip("cupy")
        self._spin = self.module.RawKernel(
            """extern "C" __global__ void spin(long long cycles) {
                 for (long long start = clock64(); clock64() - start < cycles;) {}
               }""",
            "spin",
        )

    def put(self, array):
        return self.module.asarray(array)

    def get(self, array):
        assert isinstance(array, self.module.ndarray)
        return array.get()

    def address(self, array):
        return array.data.ptr

    @contextlib.contextmanager
    def side_stream(self, wait=True):
        if wait:
            self.module.cuda.runtime.deviceSynchronize()
        with self.module.cuda.Stream(non_blocking=True):
            yield
        self.module.cuda.runtime.deviceSynchronize()

    def keep_stream_busy(self, cycles):
        self._spin((1,), (1,), (self.module.int64(cycles),))


@pytest.fixture(scope="session", params=[PyTorch, CuPy], ids=["torch", "cupy"])
def library(request, gpu):
    """A GPU array library. Its `get` also checks that an array is its own, and on the GPU."""
    return request.param()
