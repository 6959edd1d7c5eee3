"""The layers on the CPU, side by side with their usual forms. Prints Markdown tables."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from layers_plain import PlainAttention, convolution_peer
from torch import Tensor, nn
from torch.profiler import profile

from synthformer.nn import ConvolutionModule, Linear, build_mixer

CONVOLUTION_SHAPES = [  # batch, time, dim, kernel_size
    (2, 16, 32, 31),
    (1, 50, 144, 31),
    (8, 250, 144, 31),
    (8, 250, 256, 31),
    (8, 250, 512, 31),
    (4, 125, 1024, 9),
]


def step(module: nn.Module, x: Tensor, training: bool) -> Callable[[], None]:
    """One forward pass in `eval()`, or a forward and a backward pass in training."""
    x, grad = x.detach().requires_grad_(training), torch.randn_like(x)
    module.train(training)

    def run() -> None:
        with torch.inference_mode(not training):
            output = module(x)
            if training:
                torch.autograd.grad(output, [x, *module.parameters()], grad)
        if x.is_cuda:
            torch.cuda.synchronize()

    return run


def milliseconds(runs: list[Callable[[], None]], seconds: float = 1.0) -> list[float]:
    """The median time of each. They take turns, so that drift falls on all alike."""
    for run in 2 * runs:
        run()
    times: list[list[float]] = [[] for _ in runs]
    deadline = time.perf_counter() + seconds
    while len(times[0]) < 5 or time.perf_counter() < deadline:
        for run, own in zip(runs, times, strict=True):
            start = time.perf_counter()
            run()
            own.append(time.perf_counter() - start)
    return [1000 * statistics.median(own) for own in times]


def peak_mib(run: Callable[[], None]) -> float:
    """The most tensor memory that a run holds at once."""
    with profile(profile_memory=True) as profiler:
        run()
    events = [e for e in profiler.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return torch.tensor(changes).cumsum(0).max().item() / 2**20


def row(*cells: object) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def convolution(reference: Path | None) -> None:
    header("Batch, time, dim, kernel", "Pass", "Peer, ms", "Ours, ms", "Ratio")
    for training in (False, True):
        for *shape, kernel_size in CONVOLUTION_SHAPES:
            x = torch.randn(shape)
            kinds = convolution_peer(reference), ConvolutionModule
            peer, ours = milliseconds([step(k(shape[2], kernel_size), x, training) for k in kinds])
            row((*shape, kernel_size), "training" if training else "eval", peer, ours, peer / ours)


def local(dim: int = 256, heads: int = 4) -> None:
    mixer = build_mixer("local", dim, heads)
    attention = PlainAttention(dim, heads, Linear)  # Both get the faster projections.
    header("Frames", "Pass", "SDPA, ms", "local, ms", "Ratio", "local, µs a frame", "local, MiB")
    for training in (False, True):
        for frames in (256, 1024, 4096, 10_000, 20_000, 40_000):
            x = torch.randn(1, frames, dim)
            runs = [step(mixer, x, training), step(attention, x, training)]
            ours, *peer = milliseconds(runs if frames <= 4096 else runs[:1])
            versus = (peer[0], ours, peer[0] / ours) if peer else ("", ours, "")
            name = "training" if training else "eval"
            row(frames, name, *versus, 1000 * ours / frames, peak_mib(runs[0]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layer", choices=["convolution", "local"])
    parser.add_argument("--reference", type=Path, help="a file with another ConvolutionModule")
    arguments = parser.parse_args()
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, float32")
    if arguments.layer == "convolution":
        convolution(arguments.reference)
    else:
        local()
