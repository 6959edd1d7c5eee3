"""Time a Conformer-S training step beside the same encoder in transformers.

    python benchmarks/training_step.py DATA

A step is the encoder, a CTC loss, the backward pass and fused AdamW. Features are random, at the
lengths of DATA's utterances. Batches hold utterances of like length, which spares the peer nearly
all of its padding, and no batch is seen twice. Each engine has its own process, and they take
turns at each batch, so that drift falls on all alike.
"""

import argparse
import random
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import torch
from torch.nn.utils.rnn import pad_sequence

from synthformer.audio.reading import estimate_duration
from synthformer.models.speech import SpeechModel
from synthformer.text.data import read_data
from synthformer.training.heap import keep_freed_memory
from synthformer.training.losses import negative_log_likelihoods
from synthformer.training.speech.settings import PRESETS

# transformers takes only odd kernels, so both get 31 taps for the paper's 32.
CONFIG = replace(PRESETS["s"].model, head="ctc", kernel_size=31).config(1024)
FEATURES_A_TOKEN = 28
ENGINES = ("synthformer", "transformers-sdpa", "transformers-eager")
WARM_UP = 2  # steps, in which the heap grows to its size


def ours():
    model = SpeechModel(CONFIG)

    def loss(features, targets):
        frames, layout = model(features)
        return negative_log_likelihoods(model.head, frames[0], layout.lengths, targets).sum()

    return model, loss


def peer(attention):
    from transformers import ParakeetCTCConfig, ParakeetForCTC

    encoder = {
        "hidden_size": CONFIG.dim,
        "num_hidden_layers": len(CONFIG.mixers),
        "num_attention_heads": CONFIG.heads,
        "intermediate_size": CONFIG.feed_forward_dim,
        "conv_kernel_size": CONFIG.kernel_size,
        "subsampling_factor": CONFIG.subsampling,
        "subsampling_conv_channels": CONFIG.subsampling_channels,
        "layerdrop": 0.0,
        "attention_dropout": 0.0,
    }
    config = ParakeetCTCConfig(encoder_config=encoder, ctc_loss_reduction="sum")
    model = ParakeetForCTC._from_config(config, attn_implementation=attention)

    def loss(features, targets):
        mask = pad_sequence([torch.ones(len(f), dtype=torch.long) for f in features], True)
        labels = pad_sequence([torch.tensor(target) for target in targets], True, CONFIG.blank)
        return model(pad_sequence(features, True), attention_mask=mask, labels=labels).loss

    return model, loss


@cache
def build(engine):
    torch.manual_seed(0)
    keep_freed_memory()  # as the training loop does; the peer gains from it too
    model, loss = ours() if engine == "synthformer" else peer(engine.split("-")[1])
    return loss, torch.optim.AdamW(model.train().parameters(), lr=1e-4, fused=True)


def step_seconds(engine, precision, lengths):
    loss, optimizer = build(engine)
    features = [torch.randn(length, CONFIG.mel_bins) for length in lengths]
    targets = [torch.randint(CONFIG.blank, (n // FEATURES_A_TOKEN,)).tolist() for n in lengths]
    began = time.perf_counter()
    with torch.autocast("cpu", enabled=precision == "bfloat16"):
        total = loss(features, targets)
    total.backward()
    optimizer.step()
    optimizer.zero_grad()
    return time.perf_counter() - began


def footprint(engine):
    """Peak MiB, and parameters."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    (group,) = build(engine)[1].param_groups
    parameters = sum(map(torch.numel, group["params"]))
    return peak / (2**20 if sys.platform == "darwin" else 2**10), parameters


def sorted_batches(data, batch_seconds, count):
    """Feature counts for the warm-up, then `count` batches spread over the range of lengths."""
    batches = [[]]
    for length in sorted(round(100 * estimate_duration(row.clip)) for row in read_data(data)):
        if batches[-1] and sum(batches[-1]) + length > 100 * batch_seconds:
            batches.append([])
        batches[-1].append(length)
    chosen = [batches[int((index + 0.5) * len(batches) / count)] for index in range(count)]
    random.Random(0).shuffle(chosen)
    return [batches[len(batches) // 3], batches[-2], *chosen]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--batch-seconds", type=float, default=PRESETS["s"].data.batch_seconds)
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--precision", choices=["bfloat16", "float32"], default="bfloat16")
    arguments = parser.parse_args()
    batches = sorted_batches(arguments.data, arguments.batch_seconds, arguments.steps)
    audio_seconds = sum(map(sum, batches[WARM_UP:])) / 100
    with ExitStack() as stack:
        processes = {
            engine: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            for engine in ENGINES
        }
        times = {engine: [] for engine in ENGINES}
        for lengths in batches:
            for engine, process in processes.items():
                step = process.submit(step_seconds, engine, arguments.precision, lengths)
                times[engine].append(step.result())
        print("| Engine | Audio seconds a second | Peak MiB | Parameters |\n|---|---|---|---|")
        for engine, process in processes.items():
            peak, parameters = process.submit(footprint, engine).result()
            speed = audio_seconds / sum(times[engine][WARM_UP:])
            print(f"| {engine} | {speed:.1f} | {peak:.0f} | {parameters / 1e6:.2f}M |")


if __name__ == "__main__":
    main()
