"""Every public call carries `@opaque_to_pytorch`. tests/autograd checks what that does."""

import dataclasses
import inspect
import pickle

import pytest

import voxlens as vx
from voxlens.runtime import _gradients, opaque_to_pytorch

# These hold NumPy arrays or plain values, and launch no kernel on a tensor.
PLAIN_CLASSES = (vx.PointCloud, vx.ProbeStep, vx.DeviceView, vx.DeviceError)
SPECIAL_METHODS = ("__init__", "__contains__", "__getitem__", "__setitem__", "__delitem__")
PUBLIC = [
    thing
    for module in (vx, vx.ops)
    for name, thing in vars(module).items()
    if name in module.__all__
]
FUNCTIONS = [thing for thing in PUBLIC if inspect.isfunction(thing)]
CLASSES = [
    thing
    for thing in PUBLIC
    if inspect.isclass(thing) and not dataclasses.is_dataclass(thing) and thing not in PLAIN_CLASSES
]


def is_decorated(function):
    return function.__code__ is opaque_to_pytorch(lambda: None).__code__


def public_methods(cls):
    """Also the getters of properties, and what the class inherits."""
    for name, member in inspect.getmembers_static(cls):
        if isinstance(member, property):
            member = member.fget
        elif isinstance(member, classmethod):
            member = member.__func__
        if inspect.isfunction(member) and (not name.startswith("_") or name in SPECIAL_METHODS):
            yield member


def public_calls():
    return FUNCTIONS + [method for cls in CLASSES for method in public_methods(cls)]


def test_every_public_function_and_method_is_decorated():
    assert vx.knn in FUNCTIONS
    assert vx.HashMap in CLASSES
    assert [call.__qualname__ for call in public_calls() if not is_decorated(call)] == []


def test_a_class_is_not_covered_by_its_base_classes_decorator():
    class Forgotten(vx.HashSet):
        def added(self):
            pass

    lacking = [method.__name__ for method in public_methods(Forgotten) if not is_decorated(method)]
    assert lacking == ["added"]


def test_the_calls_that_the_gradient_rules_name_exist():
    named = {*_gradients._COUNTERPARTS, *_gradients._STORING, *_gradients._OF_ITS_POINTS}
    assert named <= {call.__qualname__ for call in public_calls()}


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_function_pickles_by_its_public_name(function):
    assert function.__module__ in ("voxlens", "voxlens.ops")
    assert pickle.loads(pickle.dumps(function)) is function
