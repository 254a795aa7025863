"""Hypothesis strategies that several test files draw from."""

from hypothesis import strategies as st


@st.composite
def by_axis(draw, *choices):
    """For each list of choices, a tuple with one for each of two or three axes."""
    dims = draw(st.sampled_from([2, 3]))
    return [tuple(draw(st.sampled_from(each)) for _ in range(dims)) for each in choices]
