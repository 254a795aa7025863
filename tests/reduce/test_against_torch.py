import numpy as np
import pytest

import voxlens as vx

torch = pytest.importorskip("torch")


@pytest.fixture(scope="session")
def sweep(scan_points):
    """Points and their voxels, one of which holds over 5,000 of them."""
    points = torch.tensor(scan_points("sweep_source.ply"))
    return points, vx.voxelize(points, 0.25, device="host").inverse.long()


@pytest.mark.parametrize("deterministic", [True, False])
def test_index_add(device, sweep, deterministic):
    points, index = sweep
    dst = torch.ones(3, 6167)
    expected = dst.double().index_add(1, index, points.T.double())
    vx.index_add(dst, index, points.T, axis=1, deterministic=deterministic, device=device)
    torch.testing.assert_close(dst, expected.float(), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("reduce", ["sum", "mean", "amin", "amax"])
def test_index_reduce(device, sweep, reduce):
    points, index = sweep
    expected = (
        torch.full((7000, 3), -1.0)
        .double()
        .scatter_reduce(
            0, index[:, None].expand(-1, 3), points.double(), reduce, include_self=False
        )
    )
    ours = reduce.removeprefix("a")
    found = vx.index_reduce(points, index, 7000, reduce=ours, fill=-1, device=device)
    torch.testing.assert_close(found, expected.float(), rtol=1e-6, atol=0)


@pytest.mark.parametrize("how", ["sum", "max", "mean"])
def test_many_short_segments_with_empty_ones_among_them(rng, how):
    sizes = rng.integers(0, 6, 30_000)
    splits = torch.from_numpy(np.concatenate([[0], sizes.cumsum()]))
    src = torch.from_numpy(rng.integers(-9, 10, (sizes.sum(), 9)).astype(np.float32))
    expected = torch.segment_reduce(src, how, offsets=splits)
    expected[sizes == 0] = 0
    torch.testing.assert_close(vx.torch.segment_reduce(src, splits, how), expected)
