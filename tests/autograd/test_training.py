"""PointNet++'s set abstraction and feature propagation, learning the colours of a scan."""

import numpy as np
import pytest

import voxlens as vx

torch = pytest.importorskip("torch")
pytest.importorskip("skimage")


class Network(torch.nn.Module):
    def __init__(self, device):
        super().__init__()
        self.device = device
        self.encode = torch.nn.Sequential(torch.nn.Linear(6, 32), torch.nn.ReLU())
        self.decode = torch.nn.Linear(32, 3)

    def abstract(self, points, colors):
        batch = torch.arange(len(points))[:, None]
        centers = points[batch, vx.torch.furthest_point_sampling(points, 256, device=self.device)]
        members = (
            batch[..., None],
            vx.torch.ball_query(points, centers, 0.08, 8, device=self.device),
        )
        local = torch.cat([points[members] - centers[:, :, None], colors[members]], dim=-1)
        return centers, self.encode(local).amax(dim=2)

    def propagate(self, points, centers, features):
        squared, indices = vx.torch.three_nn(points, centers, device=self.device)
        weights = 1 / (squared.sqrt() + 1e-8)
        weights /= weights.sum(dim=2, keepdim=True)
        return vx.torch.three_interpolate(features.mT, indices, weights, device=self.device).mT

    def forward(self, points, colors):
        return self.decode(self.propagate(points, *self.abstract(points, colors)))


@pytest.fixture(scope="module")
def batch():
    scan = vx.sample_scan()
    rows = np.random.default_rng(0).choice(len(scan), (2, 1024), replace=False)
    points, colors = (
        torch.tensor((array - array.mean(axis=0)) / array.std(axis=0).max(), dtype=torch.float32)
        for array in (scan.points, scan["colors"])
    )
    return points[rows], colors[rows]


def train(device, points, colors, steps):
    torch.manual_seed(0)
    network = Network(device)
    # Only the encoder learns, so all progress has come back through three_interpolate.
    optimizer = torch.optim.Adam(network.encode.parameters(), lr=0.03)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(network(points, colors), colors)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_it_learns_and_a_second_run_repeats_the_first(device, batch):
    losses = train(device, *batch, steps=20)
    assert losses[-1] < 0.6 * min(losses[0], batch[1].var().item())
    assert train(device, *batch, steps=5) == losses[:5]
