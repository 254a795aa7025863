"""What an Intel GPU's driver would be given. No other test shows it, since a CPU has its own."""

from pathlib import Path

import pytest

SPIRV_MAGIC = (0x07230203).to_bytes(4, "little")


@pytest.fixture(scope="module")
def module():
    return Path(pytest.importorskip("voxlens._sycl", exc_type=ImportError).__file__).read_bytes()


def test_division_and_roots_are_asked_to_round_correctly(module):
    """Otherwise a float32 point on a voxel's border could fall into another voxel than NumPy's."""
    assert b"-foffload-fp32-prec-div -foffload-fp32-prec-sqrt" in module


def test_a_first_launch_compiles_one_kernel_and_not_a_whole_file(module):
    assert module.count(SPIRV_MAGIC) > 500
