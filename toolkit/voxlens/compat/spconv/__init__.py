"""What networks take from `spconv.pytorch` 2.3, in two and three dimensions.

Parameters have spconv's names and layout, so its checkpoints load. `algo`, `fp32_accum` and
`large_kernel_fast_algo` are ignored.
"""

from typing import NoReturn

from voxlens.compat.spconv import conv as conv
from voxlens.compat.spconv import core as core
from voxlens.compat.spconv import modules as modules
from voxlens.compat.spconv import pool as pool
from voxlens.compat.spconv._lacking import lacks as lacks
from voxlens.compat.spconv.conv import (
    SparseConv2d,
    SparseConv3d,
    SparseInverseConv2d,
    SparseInverseConv3d,
    SubMConv2d,
    SubMConv3d,
)
from voxlens.compat.spconv.core import ConvAlgo as ConvAlgo
from voxlens.compat.spconv.core import SparseConvTensor
from voxlens.compat.spconv.modules import Identity, SparseModule, SparseSequential, ToDense
from voxlens.compat.spconv.pool import SparseMaxPool2d, SparseMaxPool3d

__all__ = [
    "Identity",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConvTensor",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseModule",
    "SparseSequential",
    "SubMConv2d",
    "SubMConv3d",
    "ToDense",
]
__version__ = "2.3.8"


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(lacks(name))
