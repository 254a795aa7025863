"""`index_add` of a few float32 tensors takes a short cut, which must not show."""

import pytest

import voxlens as vx

torch = pytest.importorskip("torch")


@pytest.fixture
def tensors():
    torch.manual_seed(0)
    dst, src = (torch.randint(9, (rows, 3), device="cuda").float() for rows in (50, 50))
    return dst, torch.randint(50, (50,), device="cuda"), src


VARIANTS = {
    "plain": lambda dst, index, src: (dst, index, src),
    "int32 indices": lambda dst, index, src: (dst, index.int(), src),
    "one column": lambda dst, index, src: (dst[:, 0].clone(), index, src[:, 0].clone()),
    "three axes": lambda dst, index, src: (dst[:, None], index, src[:, None]),
    "no rows": lambda dst, index, src: (dst, index[:0], src[:0]),
    "strided": lambda dst, index, src: (dst[:, ::2], index, src[:, ::2]),
    "strided indices": lambda dst, index, src: (dst, index[::2], src[:25]),
    "negated lazily": lambda dst, index, src: (dst, index, src._neg_view()),
    "overlapping": lambda dst, index, src: (dst, index[:40], dst[10:]),
}


@pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
def test_the_sum_is_pytorchs(tensors, variant):
    dst, index, src = variant(*tensors)
    expected, version = dst.index_add(0, index, src.clone()), dst._version
    assert vx.index_add(dst, index, src) is dst
    assert torch.equal(dst, expected)
    assert dst._version > version


@pytest.mark.parametrize("busy_cycles", [0, 50_000_000])
@pytest.mark.parametrize("bad", [-1, 50, 2**32])
def test_a_bad_index_changes_nothing(tensors, bad, busy_cycles):
    dst, index, src = tensors
    before = dst.clone()
    torch.cuda._sleep(busy_cycles)
    index[49] = bad
    with pytest.raises(IndexError, match=rf"index\[49\] is {bad}"):
        vx.index_add(dst, index, src)
    assert torch.equal(dst, before)


def test_the_errors_are_the_usual_ones(tensors):
    dst, index, src = tensors
    with pytest.raises(ValueError, match="src has shape"):
        vx.index_add(dst, index[1:], src)
    with pytest.raises(ValueError, match="dst is a scalar"):
        vx.index_add(dst[0, 0], index, src)
    with pytest.raises(ValueError, match="has no derivative"):
        vx.index_add(dst, index, src.requires_grad_())
