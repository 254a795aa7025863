import importlib.util
import sys
import types

import pytest

from torch_cases import PLACE, torch
from voxlens import compat

NAMES = ("pointops", "torch_cluster", "torch_scatter")


@pytest.fixture
def absent():
    """Whatever `install` adds to the importable modules is gone after the test."""
    if any(map(importlib.util.find_spec, (*NAMES, "spconv", "pyg_lib"))):
        pytest.skip("an original is installed")
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in (*NAMES, "spconv")]:
        del sys.modules[name]


@pytest.fixture
def geometric(absent):
    if not importlib.util.find_spec("torch_geometric"):
        pytest.skip("PyTorch Geometric is not installed")
    compat.install()
    return importlib.import_module("torch_geometric.nn")


def test_the_originals_names_import(absent):
    compat.install()
    compat.install()
    for name in NAMES:
        assert importlib.import_module(name) is getattr(compat, name)
    from torch_scatter.composite import scatter_softmax

    assert scatter_softmax is compat.torch_scatter.scatter_softmax


def test_spconvs_modules_import(absent):
    compat.install()
    compat.install()
    import spconv
    import spconv.pytorch as stand_in
    from spconv.core import ConvAlgo
    from spconv.pytorch.conv import SubMConv3d
    from spconv.pytorch.modules import is_spconv_module

    assert stand_in is spconv.pytorch is compat.spconv
    assert is_spconv_module(SubMConv3d(1, 1, 3, algo=ConvAlgo.Native))
    assert spconv.__version__.startswith("2.")
    assert not hasattr(spconv, "SparseModule")  # by which code tells version 1
    for name in ("spconv.utils", "spconv.pytorch.functional"):
        with pytest.raises(ImportError, match=f"voxlens.compat.spconv has no {name}"):
            importlib.import_module(name)


def test_an_original_is_never_replaced(absent, tmp_path, monkeypatch):
    (tmp_path / "pointops.py").write_text("own = True")
    (tmp_path / "spconv.py").write_text("own = True")
    monkeypatch.syspath_prepend(tmp_path)
    sys.modules["torch_scatter"] = imported = types.ModuleType("torch_scatter")
    compat.install()
    assert importlib.import_module("pointops").own
    assert importlib.import_module("spconv").own
    assert importlib.import_module("torch_scatter") is imported


def test_pytorch_geometrics_searches(geometric, rng):
    x, y = (torch.tensor(rng.random((n, 3)), device=PLACE) for n in (40, 10))
    batch_x, batch_y = (torch.arange(n, device=PLACE) // (n // 2) for n in (40, 10))
    for name, arguments in [
        ("fps", (x, batch_x, 0.25, False)),
        ("knn", (x, y, 3, batch_x, batch_y)),
        ("knn", (x, y, 3, batch_x, 0 * batch_y)),
        ("knn", (x, y, 3, batch_x)),
        ("knn_graph", (x, 3)),
        ("radius", (x, y, 0.6, batch_x, batch_y, 4)),
        ("radius_graph", (x, 0.4, batch_x)),
        ("nearest", (x, y, batch_x, batch_y)),
    ]:
        found, expected = (getattr(m, name)(*arguments) for m in (geometric, compat.torch_cluster))
        torch.testing.assert_close(found, expected)
    cells = geometric.voxel_grid(x, 0.5, batch_x, start=0, end=0.9)
    assert torch.equal(cells, ((2 * x).long() * x.new_tensor([1, 2, 4])).sum(1) + 8 * batch_x)


def test_its_radius_graph_keeps_to_the_limit(geometric):
    edges = geometric.radius_graph(torch.zeros(4, 3, device=PLACE), 1.0, max_num_neighbors=2)
    assert edges.tolist() == [[1, 2, 0, 2, 0, 1, 0, 1], [0, 0, 1, 1, 2, 2, 3, 3]]


@pytest.mark.parametrize("dims", [3, 4])
def test_its_radius_graph_keeps_to_a_high_limit_too(geometric, dims):
    points = torch.zeros(310, dims, device=PLACE)
    sources, targets = geometric.radius_graph(points, 1.0, max_num_neighbors=300)
    assert targets.bincount().tolist() == [300] * 310
    assert sources[targets == 0].tolist() == list(range(1, 301))
    assert sources[targets == 309].tolist() == list(range(300))


def test_its_layers_search_among_features(geometric):
    layer = geometric.DynamicEdgeConv(torch.nn.Identity(), k=2).to(PLACE)
    features = torch.tensor([0.0, 1, 3], device=PLACE)[:, None].repeat(1, 5)
    assert layer(features)[:, -1].tolist() == [1, 0, 0]  # the greatest step to a neighbour
