"""Read the mixing matrices out of any model that is built from mixers."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from synthformer.errors import OptionError
from synthformer.nn import Mixer


@torch.inference_mode()
def mixing_matrices(
    model: nn.Module, *inputs: Any, layers: Sequence[int] = ()
) -> dict[int, Tensor]:
    """Run the model on one sequence, and return (heads, time, time) for these layers, or all."""
    mixers = [module for module in model.modules() if isinstance(module, Mixer)]
    matrices = {}

    def record(mixer: Mixer, arguments: tuple[Any, ...]) -> None:
        matrices[mixers.index(mixer)] = mixer.weights(*arguments[:2])[0].float().cpu()

    with ExitStack() as hooks:
        for layer in layers or range(len(mixers)):
            if not 0 <= layer < len(mixers):
                raise OptionError(
                    f"There is no layer {layer}: they run from 0 to {len(mixers) - 1}."
                )
            hooks.enter_context(mixers[layer].register_forward_pre_hook(record))
        model(*inputs)
    return matrices
