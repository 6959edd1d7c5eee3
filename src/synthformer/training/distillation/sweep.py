"""Carry the activations of all packs up through the encoder, a block at a time.

Each block thus runs once on each pack, however many mixers are fitted above it.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

import torch
from torch import Tensor, nn

from synthformer.backends.backend import Backend
from synthformer.decoding.greedy import decode_greedy
from synthformer.hardware import thread_pool
from synthformer.nn import ConformerBlock, Layout, MixingBranch
from synthformer.text.tokenizer import Tokenizer
from synthformer.training.distillation.packs import Pack

Result = TypeVar("Result")


@dataclass
class Activations:
    """One pack, somewhere in the encoder. Tensors are (1, frames, dim)."""

    layout: Layout
    held_out: bool
    frames: Tensor  # tuned branches write to them
    attended: Tensor | None = None  # at a mixing branch: what the teacher's makes of `frames`

    def clone(self) -> "Activations":
        return Activations(self.layout, self.held_out, self.frames.clone())


class Sweep:
    """Runs the teacher's branches in their fastest form, with a pack on each core."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.blocks = cast(Sequence[ConformerBlock], backend.model.encoder.blocks)

    @torch.no_grad()
    def enter(self, pack: Pack) -> Activations:
        model, device = self.backend.model, self.backend.device
        frames = model.subsampling([features.to(device) for features in pack.features])
        lengths = [-(-len(features) // model.config.subsampling) for features in pack.features]
        return Activations(Layout.packed(lengths, device), pack.held_out, frames)

    def pass_blocks(self, layers: range, packs: Iterable[Activations]) -> None:
        def run(pack: Activations) -> None:
            for layer in layers:
                pack.frames = self.blocks[layer](pack.frames, pack.layout)

        self._map(run, packs)

    def reach_mixer(self, layer: int, packs: Iterable[Activations]) -> None:
        block = self.blocks[layer]

        def run(pack: Activations) -> None:
            pack.frames = block.feed_forward_in(pack.frames)
            pack.attended = block.mixing(pack.frames.clone(), pack.layout)

        self._map(run, packs)

    def leave_block(
        self, layer: int, packs: Iterable[Activations], branch: MixingBranch | None
    ) -> None:
        """Go on from `reach_mixer`, through a new `branch`, or else through the teacher's."""
        block, mixing = self.blocks[layer], None if branch is None else self._as_deployed(branch)

        def run(pack: Activations) -> None:
            x = pack.attended if mixing is None else mixing(pack.frames, pack.layout)
            x = x if block.convolution is None else block.convolution(x, pack.layout)
            # Memory that each layer allocated anew, in another thread, would pile up.
            pack.frames.copy_(block.norm(block.feed_forward_out(x)))
            pack.attended = None

        self._map(run, packs)

    def transcribe(
        self, first_layer: int, packs: Iterable[Activations], tokenizer: Tokenizer
    ) -> list[str]:
        """The words of the held-out packs, after the teacher's blocks from `first_layer` up."""

        def decode(pack: Activations) -> str:
            (tokens,) = decode_greedy(self.backend.model.head, pack.frames[0], pack.layout.lengths)
            return tokenizer.decode([token.id for token in tokens])

        copies = [pack.clone() for pack in packs if pack.held_out]
        self.pass_blocks(range(first_layer, len(self.blocks)), copies)
        return self._map(decode, copies)

    def _as_deployed(self, branch: MixingBranch) -> nn.Module:
        """The layers above are then fitted on the very inputs that they will get."""
        if self.backend.precision != "int8":
            return branch
        from synthformer.backends.cpu.conversion import quantise
        from synthformer.backends.cpu.local import FusedLocal

        return FusedLocal(quantise(copy.deepcopy(branch)))

    def _map(
        self, run: Callable[[Activations], Result], packs: Iterable[Activations]
    ) -> list[Result]:
        with thread_pool(self.backend.workers, self.backend.threads) as pool:
            results = list(pool.map(torch.no_grad()(run), packs))
        if self.backend.device.type == "cuda":  # Callers time this.
            torch.cuda.synchronize(self.backend.device)
        return results
