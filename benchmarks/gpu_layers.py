"""The layers' training step on a CUDA card in bfloat16, with and without the Triton kernels.

Prints Markdown tables. A fused result is compared with the plain one before it is timed.
"""

import argparse
import json
import math
import os
import random
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import torch
from layers import header, milliseconds, row, step
from layers_plain import PlainAttention, convolution_peer
from torch import Tensor, nn

from synthformer.nn import ConformerEncoder, ConvolutionModule, Layout, build_mixer
from synthformer.nn.kernels import SWITCH


class Call(nn.Module):
    """A module under autocast, with its further arguments and its choice of kernels."""

    def __init__(self, module: nn.Module, *arguments: object, fused: bool = False) -> None:
        super().__init__()
        self.module = module
        self.arguments = arguments
        self.fused = fused

    def forward(self, x: Tensor) -> Tensor:
        os.environ[SWITCH] = str(int(self.fused))
        with torch.autocast(x.device.type, torch.bfloat16, enabled=x.is_cuda):
            output = self.module(x, *self.arguments)
        return (output[0] if isinstance(output, tuple) else output).float()


def plain_and_fused(module: nn.Module, x: Tensor, *arguments: object) -> list[Callable[[], None]]:
    calls = [Call(module.to(x.device), *arguments, fused=fused).eval() for fused in (False, True)]
    with torch.no_grad():
        plain, fused = (call(x) for call in calls)
    if not (fused - plain).norm() <= 0.05 * plain.norm():
        raise SystemExit(f"The fused {type(module).__name__} differs from the plain one.")
    return [step(call, x, training=True) for call in calls]


def peer(module: nn.Module, x: Tensor, *arguments: object) -> Callable[[], None]:
    return step(Call(module.to(x.device), *arguments), x, training=True)


def convolution(shapes: list[tuple[int, int, int]], device: str, reference: Path | None) -> None:
    header("Batch, time, dim", "Peer, ms", "Compiled, ms", "Plain, ms", "Fused, ms", "Peer / fused")
    for shape in shapes:
        x, theirs = torch.randn(shape, device=device), convolution_peer(reference)(shape[2], 31)
        backend = "inductor" if x.is_cuda else "eager"
        peers = [peer(theirs, x), peer(torch.compile(theirs, dynamic=False, backend=backend), x)]
        times = milliseconds(peers + plain_and_fused(ConvolutionModule(shape[2], 31), x))
        row(shape, *times, times[0] / times[-1])


def local(shapes: list[tuple[int, int, int]], heads: int, device: str) -> None:
    header("Batch, time, dim", "SDPA, ms", "Plain local, ms", "Fused local, ms", "SDPA / fused")
    for shape in shapes:
        x = torch.randn(shape, device=device)
        ours = plain_and_fused(build_mixer("local", shape[2], heads), x)
        times = milliseconds([peer(PlainAttention(shape[2], heads), x), *ours])
        row(shape, *times, times[0] / times[-1])


def encoder(lengths: list[int], dim: int, layers: int, heads: int, device: str) -> None:
    """Ours is packed and has relative positions; torchaudio's is padded and has none."""
    header("Encoder", "Plain, ms", "Fused, ms", "torchaudio, ms", "torchaudio / fused")
    theirs = []
    if find_spec("torchaudio"):
        from torchaudio.models import Conformer

        module = Conformer(dim, heads, 4 * dim, layers, 31, dropout=0.1)
        for layer in module.conformer_layers:
            layer.self_attn.dropout = 0.0  # as in ours
        padded = torch.randn(len(lengths), max(lengths), dim, device=device)
        theirs.append(peer(module, padded, torch.tensor(lengths, device=device)))
    x, layout = torch.randn(1, sum(lengths), dim, device=device), Layout.packed(lengths, device)
    for mixer in ("attention", "local"):
        ours = ConformerEncoder(dim, layers, heads, mixers=mixer, kernel_size=31)
        times = milliseconds(plain_and_fused(ours, x, layout) + theirs)
        row(mixer, *times, *([times[2] / times[1]] if theirs else ["not installed", ""]))


def utterance_frames(manifest: Path | None, count: int = 32) -> list[int]:
    """A batch of lengths in 40 ms frames: a manifest's, or else spread from 4 to 16 seconds."""
    seconds = torch.linspace(4, 16, count).tolist()
    if manifest:
        lines = [line for line in manifest.read_text(encoding="utf-8-sig").splitlines() if line]
        seconds = [
            json.loads(line)["duration"] for line in random.Random(0).choices(lines, k=count)
        ]
    return [math.ceil(25 * duration) for duration in seconds]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference", type=Path, help="a file with another ConvolutionModule")
    parser.add_argument("--manifest", type=Path, help="take utterance lengths from this manifest")
    options = parser.parse_args()
    if os.environ.get("TRITON_INTERPRET") == "1":
        print("Interpreted at toy sizes: this checks the script, and its times mean nothing.")
        convolution([(2, 9, 8)], "cpu", options.reference)
        local([(2, 9, 8)], 2, "cpu")
        encoder([9, 4], 8, 1, 2, "cpu")
    elif not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA card.")
    else:
        print(f"torch {torch.__version__}, {torch.cuda.get_device_name()}")
        convolution([(32, 400, 256), (32, 400, 512), (64, 800, 512)], "cuda", options.reference)
        local([(32, 400, 512), (8, 4096, 512), (1, 40_000, 512)], 8, "cuda")
        encoder(utterance_frames(options.manifest), 512, 17, 8, "cuda")  # Conformer-L
