"""A volume as named NumPy arrays: what `save` writes and a pickle carries.

They are a saved table's arrays (see `hashing/_files.py`), whose values are the voxels and then, if
there are any, their colours. `native/volume/voxels.hpp` gives the bits of both. Besides those:

    volume_version       (1,)
    volume_lengths       voxel_size, truncation, and z's unit in that of x
    volume_observations  (1,)
    volume_text          UTF-8: the axis that is up, a line break, and the CRS if there is one
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from voxlens.cloud import Frame
from voxlens.hashing import BlockTable
from voxlens.runtime import (
    Call,
    check_format_version,
    kernels,
    one_of,
    positive_number,
    whole_number,
)
from voxlens.volume._blocks import BLOCK, MOST_BLOCKS, MOST_KEY, VolumeBlocks, checked_lengths

VERSION = 1


def entries_of(call: Call, blocks: VolumeBlocks) -> dict[str, np.ndarray]:
    text = f"{blocks.up}\n{blocks.frame.crs or ''}"
    return {
        "volume_version": np.array([VERSION], np.int64),
        "volume_lengths": np.array([blocks.voxel_size, blocks.truncation, blocks.frame.z_scale]),
        "volume_observations": np.array([blocks.observations], np.int64),
        "volume_text": np.frombuffer(text.encode(), np.uint8),
        **blocks.table.entries(call),
    }


def blocks_from(call: Call, entries: Mapping[str, np.ndarray]) -> VolumeBlocks:
    """The entries may come from a damaged file, so all that the kernels rely on is checked."""
    check_format_version(_entry(entries, "volume_version", np.int64, (1,))[0], VERSION, "it")
    voxel_size, truncation, z_scale = _entry(entries, "volume_lengths", np.float64, (3,))
    observations = _entry(entries, "volume_observations", np.int64, (1,))[0]
    up, _, crs = _entry(entries, "volume_text", np.uint8).tobytes().decode().partition("\n")

    size = whole_number(_entry(entries, "voxlens_rows", np.int32).size, "its size", 0, MOST_BLOCKS)
    if (
        np.abs(_entry(entries, "key", np.int64, (size, 3)), dtype=float).max(initial=0)
        > 2 * MOST_KEY
    ):
        raise ValueError("it has a block that is too far from the origin")
    names = ["voxels", "colors"] if "value_001" in entries else ["voxels"]
    for number in range(len(names)):
        _entry(entries, f"value_{number:03}", BLOCK.dtype, (size, *BLOCK.shape))
    table = BlockTable.from_entries(call, entries, names)
    view = table.view()
    is_default = (
        view.layout == kernels.Layout.LINEAR and view.format.hash == kernels.HashKind.DEFAULT
    )
    if not is_default or len(table.keys()) != size:
        raise ValueError("its table is not one that a volume makes")
    return VolumeBlocks(
        table,
        *checked_lengths(voxel_size, truncation),
        whole_number(observations, "its count of frames", min(size, 1), 2**62),
        Frame(crs or None, positive_number(z_scale, "its unit of z")),
        one_of(up, "its upward axis", ("z", "-y")),
    )


def _entry(
    entries: Mapping[str, np.ndarray], name: str, dtype: Any, shape: tuple[int, ...] | None = None
) -> np.ndarray:
    if name not in entries:
        raise ValueError(f"it has no array {name!r}")
    array = entries[name]
    if array.dtype != dtype or shape not in (None, array.shape):
        raise ValueError(f"its array {name!r} is {array.dtype}{list(array.shape)}")
    return array
