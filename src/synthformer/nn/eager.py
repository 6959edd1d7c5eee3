"""When a hand-tuned path may stand in for plain PyTorch."""

import torch
from torch import Tensor, nn


def is_eager(*tensors: Tensor) -> bool:
    """Whether these are ordinary tensors that no compiler, tracer or transform is watching."""
    return (
        not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
        and all(type(tensor) in (Tensor, nn.Parameter) for tensor in tensors)
    )


def is_eager_cpu(*tensors: Tensor) -> bool:
    return is_eager(*tensors) and all(tensor.is_cpu for tensor in tensors)
