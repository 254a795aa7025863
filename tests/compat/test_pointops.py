"""Against loops that do what Pointcept's kernels do."""

import numpy as np
import pytest

from torch_cases import PLACE, torch
from voxlens.compat import pointops


@pytest.fixture
def batch(rng):
    """xyz, offset, new_xyz and new_offset. The second cloud has two points."""
    xyz = torch.tensor(rng.random((90, 3), np.float32), device=PLACE)
    offsets = torch.tensor([[50, 52, 90], [4, 5, 9]], dtype=torch.int32, device=PLACE)
    return xyz, offsets[0], xyz[[0, 1, 2, 3, 50, 60, 61, 62, 63]], offsets[1]


def plain_query(nsample, xyz, offset, new_xyz, new_offset, choose):
    indices = torch.full((len(new_xyz), nsample), -1, dtype=torch.int32, device=PLACE)
    distances = torch.full(indices.shape, 1e5, device=PLACE)
    bounds = [0, *offset.tolist()]
    for query, point in enumerate(new_xyz):
        cloud = int((new_offset <= query).sum())
        gaps, rows = (xyz[bounds[cloud] : bounds[cloud + 1]] - point).norm(dim=1).sort()
        ranks = choose(gaps)
        indices[query, : len(ranks)] = bounds[cloud] + rows[ranks]
        distances[query, : len(ranks)] = gaps[ranks]
    return indices, distances


def test_knn_query(batch):
    def choose(gaps):
        return list(range(min(len(gaps), 4)))

    torch.testing.assert_close(pointops.knn_query(4, *batch), plain_query(4, *batch, choose))
    own = plain_query(4, *batch[:2], *batch[:2], choose)
    torch.testing.assert_close(pointops.knn_query(4, *batch[:2]), own)


@pytest.mark.parametrize(("most", "least"), [(0.3, 0), (0.7, 0), (0.7, 0.4), (1e-4, 0)])
def test_ball_query(batch, most, least):
    def choose(gaps):
        ranks = [rank for rank, gap in enumerate(gaps) if gap**2 <= 1e-5 or least <= gap < most]
        step = np.float32(len(ranks)) / 6
        return ranks if len(ranks) <= 6 else [ranks[int(step * i)] for i in range(6)]

    found = pointops.ball_query(6, most, least, *batch)
    torch.testing.assert_close(found, plain_query(6, *batch, choose))
    xyz, how = batch[0], {"max_radio": most, "min_radio": least, "nsample": 6}
    grouped, indices = pointops.ball_query_and_group(xyz, *batch, **how)
    assert torch.equal(indices, found[0])
    assert torch.equal(grouped, pointops.grouping(indices, xyz, xyz))


def test_farthest_point_sampling(batch):
    xyz, offset, _, new_offset = batch
    expected = []
    for start, stop, count in [(0, 50, 4), (50, 52, 1), (52, 90, 4)]:
        own = [start]
        while len(own) < count:
            own.append(start + int(torch.cdist(xyz[start:stop], xyz[own]).amin(1).argmax()))
        expected += own
    found = pointops.farthest_point_sampling(xyz, offset, new_offset)
    assert (found.dtype, found.tolist()) == (torch.int32, expected)


def test_grouping_and_its_gradients(batch):
    xyz, offset, new_xyz, new_offset = batch
    feat, xyz = xyz.cos().requires_grad_(), xyz.clone().requires_grad_()
    found, indices = pointops.knn_query_and_group(
        feat, xyz, offset, new_xyz, new_offset, nsample=4, with_xyz=True
    )
    expected = torch.cat([xyz[indices] - new_xyz[:, None], feat[indices]], dim=2)
    expected = expected * (indices >= 0)[..., None]
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(out.sin().sum(), (feat, xyz)) for out in (found, expected))
    torch.testing.assert_close(*gradients)
    assert pointops.grouping(indices, feat.bfloat16(), xyz).dtype == torch.float32


def test_interpolation(batch):
    xyz, offset, new_xyz, new_offset = batch
    feat = new_xyz.cos().requires_grad_()
    indices, distances = pointops.knn_query(3, new_xyz, new_offset, xyz, offset)
    weights = (indices >= 0) / (distances + 1e-8)
    expected = (feat[indices] * (weights / weights.sum(1, keepdim=True))[..., None]).sum(1)
    found = pointops.interpolation(new_xyz, xyz, feat, new_offset, offset)
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(out.sin().sum(), feat) for out in (found, expected))
    torch.testing.assert_close(*gradients)


def test_offsets_and_batches():
    offset = torch.tensor([2, 2, 3], dtype=torch.int32, device=PLACE)
    batch = torch.tensor([0, 0, 2], device=PLACE)
    torch.testing.assert_close(pointops.offset2batch(offset), batch)
    torch.testing.assert_close(pointops.batch2offset(batch), offset)


def test_a_stage_compiles_as_one_graph(batch):
    def stage(xyz, offset, new_offset):
        new_xyz = xyz[pointops.farthest_point_sampling(xyz, offset, new_offset)]
        grouped, _ = pointops.knn_query_and_group(xyz, xyz, offset, new_xyz, new_offset, nsample=4)
        _, distances = pointops.ball_query(4, 0.5, 0, xyz, offset, new_xyz, new_offset)
        return pointops.interpolation(
            new_xyz, xyz, grouped.amax(1) + distances[:, 1:], new_offset, offset
        )

    compiled, given = torch.compile(stage, backend="eager", fullgraph=True), (*batch[:2], batch[3])
    assert torch.equal(compiled(*given), stage(*given))


def test_bad_input(batch):
    with pytest.raises(ValueError, match="min_radius is 2"):
        pointops.ball_query(4, 1, 2, *batch)
    with pytest.raises(ValueError, match="nsample"):
        pointops.knn_query_and_group(batch[0], *batch)


@pytest.mark.parametrize(("most", "least"), [(0.7, 0), (0.7, 0.4), (np.inf, 0)])
def test_ball_query_in_pieces_gives_the_same(batch, monkeypatch, most, least):
    xyz, offset = batch[0].clone(), batch[1]
    xyz[7] = torch.nan
    expected = pointops.ball_query(6, most, least, xyz, offset)
    assert expected[0][7].tolist() == [-1] * 6
    monkeypatch.setattr("voxlens.torch._balls.pairs_at_once", lambda points: 100)
    assert all(map(torch.equal, pointops.ball_query(6, most, least, xyz, offset), expected))


def test_ball_query_leaves_out_a_point_at_the_outer_radius_and_keeps_one_at_the_inner():
    xyz = torch.tensor([[0.0, 0, 0], [0.1, 0, 0], [0.2, 0, 0], [0.3, 0, 0]], device=PLACE)
    offsets = torch.tensor([[4], [1]], device=PLACE)
    indices, _ = pointops.ball_query(4, 0.3, 0.2, xyz, offsets[0], xyz[:1], offsets[1])
    assert indices.tolist() == [[0, 2, -1, -1]]


def test_ball_query_of_nothing(batch):
    xyz, none = batch[0], torch.tensor([0], device=PLACE)
    assert pointops.ball_query(2, 1, 0, xyz, none + 90, xyz[:0], none)[0].shape == (0, 2)
    indices, distances = pointops.ball_query(2, 1, 0, xyz[:0], none, xyz[:1], none + 1)
    assert (indices.tolist(), distances.tolist()) == ([[-1, -1]], [[1e5, 1e5]])
