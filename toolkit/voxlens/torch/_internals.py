"""The private PyTorch API that the operators use, and why no public API can replace it.

These are the ways to give an operator derivatives, as of PyTorch 2.13:

- `torch.library.register_autograd` has reverse mode only. `torch.func.jvp` then silently returns
  zeros, and `torch.func.grad` raises an error.
- A `torch.autograd.Function` around the operator is left out of an exported program, whose
  `jvp` is then zeros too. `torch.compile(fullgraph=True)` refuses it, because it defines `jvp`.
- A `torch.autograd.Function` as the operator's Autograd kernel fails under `torch.func`.
- Its base class, `_SingleLevelFunction`, works in all of these, so `_autograd.py` uses that.

tests/autograd/test_modes.py tries every mode against finite differences.
"""

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.function import _SingleLevelFunction as SingleLevelFunction

__all__ = [
    "SingleLevelFunction",
    "below_autograd",
    "enable_single_level_autograd_function",
    "is_transformed",
    "is_wrapped_by_transform",
    "outside_transforms",
]

# A context in which an operator skips its Autograd kernel, so that this kernel can call it.
below_autograd = torch._C._AutoDispatchBelowAutograd

# Whether a transform of `torch.func` is running, and whether it has wrapped a tensor. A tensor
# does not show that an outer transform differentiates it, so that derivative would be lost.
is_transformed = torch._C._are_functorch_transforms_active
is_wrapped_by_transform = torch._C._functorch.is_functorch_wrapped_tensor

# A context in which new tensors are plain. A wrapped tensor has no memory that a kernel could read.
outside_transforms = torch._C._DisableFuncTorch
