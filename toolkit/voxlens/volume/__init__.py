"""Depth images and sweeps fused into signed distances, and the surface that those describe."""

# ruff: noqa: F401
# `__all__` is for users. The rest is for the widgets.
from voxlens.volume._images import from_depth
from voxlens.volume._mesh import Mesh, on_host
from voxlens.volume._volume import TSDFVolume

__all__ = ["Mesh", "TSDFVolume", "from_depth"]
