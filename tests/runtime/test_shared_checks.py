"""The small checks and wording that all packages share."""

import math
from pathlib import Path

import numpy as np
import pytest

from voxlens import runtime


@pytest.mark.parametrize("check", [runtime.positive_number, runtime.non_negative_number])
def test_numbers_must_be_finite_and_not_negative(check):
    assert check(np.float32(0.5), "size") == 0.5
    for wrong in (-1.0, math.inf, math.nan):
        with pytest.raises(ValueError, match=f"size is {wrong}"):
            check(wrong, "size")
    with pytest.raises(TypeError, match="size is '1'"):
        check("1", "size")


def test_zero_is_non_negative_but_not_positive():
    assert runtime.non_negative_number(0, "size") == 0
    with pytest.raises(ValueError, match="expected a positive"):
        runtime.positive_number(0, "size")


def test_a_path_may_be_text_or_bytes_but_not_a_file_descriptor():
    assert runtime.as_path("a.las") == runtime.as_path(b"a.las") == Path("a.las")
    with pytest.raises(TypeError, match="expected a file name"):
        runtime.as_path(3)


def test_only_a_later_format_version_is_refused():
    runtime.check_format_version(2, 2)
    with pytest.raises(ValueError, match="the file has format version 3; expected 2 or less"):
        runtime.check_format_version(3, 2, "the file")


def test_counted_nouns():
    found = [runtime.counted(number, "tile") for number in (0, 1, 1200)]
    assert found == ["0 tiles", "1 tile", "1,200 tiles"]
