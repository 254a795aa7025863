"""Stand-ins for Pointcept's `pointops`, `spconv`, `torch_cluster` and `torch_scatter`.

Each module has the signatures, dtypes, padding and order of its original, and runs on CPUs too.
[Coming from other libraries](coming-from.md#voxlenscompat) lists every difference.
"""

# ruff: noqa: E402
from voxlens.runtime import require

require("torch", "torch")  # first, so that a missing PyTorch is reported with how to install it

from voxlens.compat import pointops, spconv, torch_cluster, torch_scatter
from voxlens.compat._install import install

__all__ = ["install", "pointops", "spconv", "torch_cluster", "torch_scatter"]
