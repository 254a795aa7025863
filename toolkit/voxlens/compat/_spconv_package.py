"""The package `spconv`, whose `pytorch` is our stand-in."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

from voxlens.compat import spconv


class _OtherModules:
    """An import finder that explains why the rest of spconv's modules are not found."""

    @staticmethod
    def find_spec(name: str, *_: Any) -> None:
        if name.startswith("spconv.") and sys.modules.get("spconv.pytorch") is spconv:
            raise ModuleNotFoundError(spconv.lacks(name), name=name)


def _missing(name: str) -> NoReturn:
    raise AttributeError(spconv.lacks(f"spconv.{name}"))


def supply_package() -> None:
    package = importlib.util.module_from_spec(ModuleSpec("spconv", None, is_package=True))
    # OpenPCDet sets one of spconv's tuning switches in `constants`. None has an effect here.
    children = {"pytorch": spconv, "core": spconv.core, "constants": ModuleType("spconv.constants")}
    vars(package).update(children, ConvAlgo=spconv.ConvAlgo, __version__=spconv.__version__)
    vars(package)["__getattr__"] = _missing
    sys.modules["spconv"] = package
    for name, module in children.items():
        sys.modules[f"spconv.{name}"] = module
    for name in ("conv", "core", "modules", "pool"):
        sys.modules[f"spconv.pytorch.{name}"] = getattr(spconv, name)
    if _OtherModules not in sys.meta_path:
        sys.meta_path.insert(0, _OtherModules)
