"""Putting the stand-ins where other code looks for the originals."""

import importlib.util
import sys
import warnings
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from voxlens.compat import _search, pointops, torch_cluster, torch_scatter
from voxlens.compat._spconv_package import supply_package

_PYG = torch.library.Library("pyg", "FRAGMENT")


def install() -> None:
    """Make the four modules importable under the originals' names, where those are absent.

    If PyTorch Geometric is installed, this imports it, and supplies the searches that it would
    take from pyg-lib. What is installed is never replaced, and a second call does nothing.
    """
    _stand_in(pointops, "pointops")
    _stand_in(torch_cluster, "torch_cluster")
    if not _is_present("spconv"):
        supply_package()
    if _is_present("torch_geometric"):
        _supply_geometric()
    # Last, so that PyTorch Geometric reduces in one way whichever package was imported first.
    _stand_in(torch_scatter, "torch_scatter", "torch_scatter.composite", "torch_scatter.utils")


def _is_present(name: str) -> bool:
    return sys.modules.get(name) is not None or importlib.util.find_spec(name) is not None


def _stand_in(module: ModuleType, *names: str) -> None:
    if not _is_present(names[0]):
        sys.modules.update(dict.fromkeys(names, module))


def _supply_geometric() -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch-cluster")  # it would ask to uninstall ours
        flags = importlib.import_module("torch_geometric.typing")
    for function in (_fps, _knn, _radius, _nearest, _grid_cluster):
        name = function.__name__.removeprefix("_")
        flag = f"WITH_{name.upper()}"
        if not getattr(flags, flag, True):
            _PYG.define(torch.library.infer_schema(function, mutates_args=(), op_name=name))
            _PYG.impl(name, function, "CompositeImplicitAutograd")
            setattr(flags, flag, True)


# pyg-lib's operators, as PyTorch Geometric calls them.


def _fps(src: Tensor, ptr: Tensor, ratio: float = 0.5, random_start: bool = True) -> Tensor:
    share = torch.tensor(ratio, dtype=torch.float32, device=src.device)
    return torch_cluster.fps(src, ratio=share, random_start=random_start, ptr=ptr)


def _knn(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    k: int = 1,
    cosine: bool = False,
    num_workers: int = 1,
) -> Tensor:
    ptr_x, ptr_y = _paired(x, y, ptr_x, ptr_y)
    return _search.edges(_search.nearest(x, y, k, ptr_x, ptr_y, cosine))


def _radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None = None,
    ptr_y: Tensor | None = None,
    r: float = 1.0,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> Tensor:
    ptr_x, ptr_y = _paired(x, y, ptr_x, ptr_y)
    if not ignore_same_index:
        return _search.within(x, y, r, max_num_neighbors, ptr_x, ptr_y)
    k = max_num_neighbors + 1
    return _search.within(x, y, r, k, ptr_x, ptr_y, loops=False, most=max_num_neighbors)


def _nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor | None = None, ptr_y: Tensor | None = None
) -> Tensor:
    return _search.partners(x, y, *_paired(x, y, ptr_x, ptr_y))


def _grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    return torch_cluster.grid_cluster(pos, size, start, end)


def _paired(x: Tensor, y: Tensor, *given: Tensor | None) -> list[Any]:
    """Give the splits of `x` and `y` the same number of clouds.

    Each was made from its own batch vector, so one may be absent, or lack the last clouds.
    """
    if all(splits is None for splits in given):
        return list(given)
    whole = [
        torch.tensor([0, len(points)], device=points.device) if splits is None else splits
        for points, splits in zip((x, y), given, strict=True)
    ]
    length = max(map(len, whole))
    return [torch.cat([splits, splits[-1:].expand(length - len(splits))]) for splits in whole]
