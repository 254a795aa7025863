"""Against loops that do what torch_cluster's CUDA kernels do."""

import math

import numpy as np
import pytest

from torch_cases import PLACE, torch
from voxlens.compat import torch_cluster as tc


def put(values):
    return torch.tensor(values, device=PLACE)


@pytest.fixture(params=[1, 2, 3, 6], ids="{}-D".format)
def clouds(request, rng):
    """On a lattice, so that distances tie. Cloud 1 is empty, and cloud 2 has two points."""
    x, y = (rng.integers(4, size=(n, request.param)).astype(np.float32) for n in (42, 12))
    return x, y, np.repeat([0, 2, 3], [25, 2, 15]), np.repeat([0, 1, 2], [6, 2, 4])


def plain_edges(x, y, batch_x, batch_y, choose):
    edges = []
    for query, cloud in enumerate(batch_y):
        (rows,) = np.nonzero(batch_x == cloud)
        edges += [(query, row) for row in choose(rows, ((x[rows] - y[query]) ** 2).sum(1))]
    return put(edges).T


def nearest_of(k):
    return lambda rows, squared: rows[squared.argsort(kind="stable")[:k]]


def first_of(k):
    return lambda rows, squared: rows[squared < 9][:k]


def test_knn_and_radius(clouds):
    x, y, *batches = map(put, clouds)
    for k in (1, 4, 300):
        torch.testing.assert_close(tc.knn(x, y, k, *batches), plain_edges(*clouds, nearest_of(k)))
    for k in (3, 10**9):
        found = tc.radius(x, y, 3, *batches, k, batch_size=5)
        torch.testing.assert_close(found, plain_edges(*clouds, first_of(k)))
    unbatched = plain_edges(*clouds[:2], np.zeros(42), np.zeros(12), nearest_of(2))
    torch.testing.assert_close(tc.knn(x.squeeze(1), y.squeeze(1).requires_grad_(), 2), unbatched)


@pytest.mark.parametrize("loop", [False, True])
def test_graphs(clouds, loop):
    x, _, batch, _ = clouds
    for choose, build in [
        (nearest_of, lambda **flow: tc.knn_graph(put(x), 3, put(batch), loop, **flow)),
        (first_of, lambda **flow: tc.radius_graph(put(x), 3.0, put(batch), loop, 3, **flow)),
    ]:
        edges = plain_edges(x, x, batch, batch, choose(3 if loop else 4))
        edges = edges if loop else edges[:, edges[0] != edges[1]]
        torch.testing.assert_close(build(flow="target_to_source"), edges)
        torch.testing.assert_close(build(), edges.flip(0))


@pytest.mark.parametrize("dims", [3, 5])
def test_cosine(rng, dims):
    x, y = put(rng.normal(size=(30, dims))), put(rng.normal(size=(5, dims)))
    expected = torch.cosine_similarity(y[:, None], x, dim=2).topk(4).indices
    assert torch.equal(tc.knn(x, y, 4, cosine=True)[1].view(5, 4), expected)


def test_nearest(clouds):
    x, y, batch_x, batch_y = clouds
    with pytest.raises(ValueError, match="no points in batch_y"):
        tc.nearest(*map(put, clouds))
    batch_y = np.repeat([0, 2, 3], 4)
    expected = plain_edges(y, x, batch_y, batch_x, nearest_of(1))[1]
    torch.testing.assert_close(tc.nearest(*map(put, (x, y, batch_x, batch_y))), expected)


def plain_fps(x, batch, ratio, starts):
    samples = []
    for cloud, start in zip(np.unique(batch), starts, strict=True):
        (rows,), own = np.nonzero(batch == cloud), [start]
        while len(own) < math.ceil(ratio * len(rows)):
            own.append(rows[((x[rows, None] - x[own]) ** 2).sum(2).min(1).argmax()])
        samples += own
    return put(samples)


def test_fps(clouds, rng):
    x, batch = rng.random(clouds[0].shape), clouds[2]
    expected = plain_fps(x, batch, 0.5, [0, 25, 27])
    torch.testing.assert_close(tc.fps(put(x), put(batch), random_start=False), expected)
    by_ptr = tc.fps(put(x), ratio=put([0.5] * 3), random_start=False, ptr=[0, 25, 27, 42])
    torch.testing.assert_close(by_ptr, expected)
    draws = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        draws.append(found := tc.fps(put(x), put(batch), 0.25).tolist())
        assert found == plain_fps(x, batch, 0.25, [found[0], found[7], found[8]]).tolist()
    assert draws[0] == draws[1] != draws[2]
    with pytest.raises(ValueError, match="50"):
        tc.fps(put(x), put(batch), 2.0)


def test_grid_cluster():
    pos, size = put([[0.0, 0], [11, 9], [2, 8], [2, 2], [8, 3]]), put([5.0, 5])
    assert tc.grid_cluster(pos, size).tolist() == [0, 5, 3, 0, 1]
    assert tc.grid_cluster(pos, size, put([-5.0, 0]), put([19.0, 9])).tolist() == [1, 8, 6, 1, 2]
    assert tc.grid_cluster(pos.long()[:, 0], size.long()[:1]).tolist() == [0, 2, 0, 0, 1]


@pytest.mark.parametrize("dims", [3, 4])
def test_no_points(dims):
    none, some = torch.ones(0, dims, device=PLACE), torch.ones(2, dims, device=PLACE)
    for x, y in [(none, some), (some, none)]:
        batches = x[:, 0].long(), y[:, 0].long()
        for edges in (tc.knn(x, y, 2), tc.radius(x, y, 1.0, *batches)):
            assert (edges.shape, edges.dtype) == ((2, 0), torch.int64)
    assert tc.fps(none).shape == tc.grid_cluster(none, some[0]).shape == (0,)


def test_bad_batches_are_refused():
    x = torch.eye(3, device=PLACE)
    with pytest.raises(ValueError, match="not sorted"):
        tc.knn_graph(x, 1, put([0, 1, 0]))
    with pytest.raises(ValueError, match="3 rows, but its batch has 2"):
        tc.fps(x, put([0, 1]))
    for points in (x, x.repeat(1, 2)):
        with pytest.raises(ValueError, match="batch_size is 2"):
            tc.knn_graph(points, 1, put([0, 1, 2]), batch_size=2)


@pytest.mark.parametrize("loop", [False, True])
def test_a_search_in_pieces_gives_the_same(clouds, monkeypatch, loop):
    for module in ("voxlens.torch", "voxlens.torch._balls"):
        monkeypatch.setattr(f"{module}.pairs_at_once", lambda points: 5000)
    x, batch = np.repeat(clouds[0], 12, axis=0), np.repeat(clouds[2], 12)
    for choose, found in [
        (first_of, tc.radius_graph(put(x), 3.0, put(batch), loop, 260, "target_to_source")),
        (nearest_of, tc.knn_graph(put(x), 260, put(batch), loop, "target_to_source")),
    ]:
        edges = plain_edges(x, x, batch, batch, choose(260 if loop else 261))
        torch.testing.assert_close(found, edges if loop else edges[:, edges[0] != edges[1]])
