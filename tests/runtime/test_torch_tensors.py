import textwrap

import numpy as np
import pytest

import operations
import voxlens as vx

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("name", operations.OPERATIONS)
@pytest.mark.parametrize(
    "convert",
    [torch.from_numpy, lambda a: torch.from_numpy(np.repeat(a, 2, axis=-1))[..., 1::2]],
    ids=["contiguous", "strided"],
)
def test_tensors_give_tensors(device, name, convert):
    results = operations.run(name, convert, device)
    assert all(type(tensor) is torch.Tensor and tensor.is_cpu for tensor in results)
    operations.assert_as_on_host(name, results)


def test_asarray_shares_memory():
    array = np.zeros(3)
    assert vx.asarray(array, "host", array_type="torch").data_ptr() == array.ctypes.data
    assert np.shares_memory(vx.asarray(torch.from_numpy(array), "host"), array)


def test_a_pytorch_device():
    assert vx.voxelize([[0, 0]], 1, device=torch.device("cpu")).device.is_cpu
    with pytest.raises(vx.DeviceError, match="cuda:99"):
        vx.voxelize([[0, 0]], 1, device=torch.device("cuda:99"))


def test_parameters_and_tensor_scalars_are_read(device):
    points = torch.nn.Parameter(torch.eye(3))
    grid = vx.voxelize(points, torch.tensor(0.5), origin=torch.zeros(3), device=device)
    assert torch.equal(grid.keys, 2 * torch.eye(3, dtype=torch.int64))
    index = vx.NeighborIndex(points, device=device)
    assert index.radius(points, torch.tensor(0.5), torch.tensor(2))[1].tolist() == [0, 1, 2]


def test_adding_in_place_cannot_corrupt_a_gradient(device):
    weights, dst = torch.ones(3, requires_grad=True), torch.ones(3)
    with pytest.raises(ValueError, match=r"voxlens\.torch\.index_add"):
        vx.index_add(weights, [0], [1], device=device)
    loss = (weights * dst).sum()
    vx.index_add(dst, [0], [1], device=device)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_expanded_dst_is_refused(device):
    with pytest.raises(ValueError, match="dst is a broadcast view"):
        vx.index_add(torch.zeros(1).expand(3), [0], [1], device=device)


def test_tensors_that_cannot_be_read():
    for points in (
        torch.eye(3).to_sparse(),
        torch.eye(3, device="meta"),
        torch.eye(3).to(torch.float8_e5m2),
    ):
        with pytest.raises(TypeError, match="points is a torch"):
            vx.voxelize(points, 1)


def test_in_a_data_loader(python):
    output = python("""
        import torch, voxlens as vx

        def count_voxels(points):
            grid = vx.voxelize(points, 1)
            return int(grid.counts.numel()), str(grid.device)

        clouds = [torch.arange(3.0 * n).reshape(n, 3) for n in (1, 5000)]
        count_voxels(clouds[1])
        options = {"num_workers": 2, "multiprocessing_context": "fork"}
        print(*torch.utils.data.DataLoader(clouds, None, collate_fn=count_voxels, **options))
    """)
    assert output == "(1, 'host') (5000, 'host')"


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_data_loaders_worker_uses_as_many_threads_as_pytorch(python, tmp_path, start):
    (tmp_path / "loading.py").write_text(
        textwrap.dedent("""
        import os
        import numpy as np
        import voxlens as vx

        def threads_started(_):
            points = np.random.default_rng(0).random((50_000, 3))
            device = vx.voxelize(points[:1], 1).device
            before = len(os.listdir("/proc/self/task"))
            vx.knn(points, points, 3)
            return str(device), len(os.listdir("/proc/self/task")) - before
    """)
    )
    program = f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        import loading, torch
        options = dict(num_workers=1, multiprocessing_context={start!r})
        print(*torch.utils.data.DataLoader([0], collate_fn=loading.threads_started, **options))
    """
    assert python(program, VOXLENS_NUM_THREADS="4", CUDA_VISIBLE_DEVICES="") == "('host', 0)"
