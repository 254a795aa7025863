import pytest


@pytest.fixture(params=["linear", "slab"])
def layout(request):
    return request.param


@pytest.fixture
def where(device, layout):
    """A constructor's keywords, for each device and layout."""
    return {"device": device, "layout": layout}
