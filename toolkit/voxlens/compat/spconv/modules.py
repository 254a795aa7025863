"""Containers, and the classes by which they know a module that takes sparse tensors."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NoReturn

from torch import Tensor, nn

from voxlens.compat.spconv._lacking import lacks
from voxlens.compat.spconv.core import SparseConvTensor


class SparseModule(nn.Module):
    """The base of modules that a `SparseSequential` passes the whole sparse tensor to."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name


def is_spconv_module(module: nn.Module) -> bool:
    return isinstance(module, SparseModule)


class SparseSequential(SparseModule):
    """Modules in order. One that is not a `SparseModule` is applied to the features."""

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in args[0].items() if is_named else enumerate(args):
            self.add(module, str(name))
        for name, module in kwargs.items():
            self.add(module, name)

    def add(self, module: nn.Module, name: str | None = None) -> None:
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise ValueError(f"there is a module named {name!r} already")
        self.add_module(name, module)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[nn.Module]:
        return iter(self._modules.values())

    def __getitem__(self, idx: int) -> nn.Module:
        return list(self)[idx]

    def forward(self, input: Any) -> Any:
        for module in self:
            if isinstance(input, SparseConvTensor) and not is_spconv_module(module):
                input = input.replace_feature(module(input.features))
            else:
                input = module(input)
        return input


class Identity(nn.Module):
    """Returns its input, sparse or not."""

    def forward(self, input: Any) -> Any:
        return input

    def input_spatial_size(self, out_size: Any) -> Any:
        return out_size


class ToDense(SparseModule):
    """Turns a sparse tensor into a dense one, (B, C, ...)."""

    def forward(self, x: SparseConvTensor) -> Tensor:
        return x.dense()


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(lacks(f"modules.{name}"))
