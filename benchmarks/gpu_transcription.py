"""Transcription on a CUDA card in bfloat16, side by side with transformers.

Needs no downloads: both sides run the same random weights of Parakeet's shape, on bursts of noise.
"Model" times features on the card to token ids. "Whole" starts from samples, and ours ends in
timed words. Under TRITON_INTERPRET=1 it checks itself on the CPU, at a toy size.
"""

import argparse
import copy
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import tokenizers
import torch
import transformers
from layers import header, milliseconds, row

import synthformer
from synthformer.audio.reading import read_audio
from synthformer.decoding.greedy import decode_greedy
from synthformer.nn.kernels import SWITCH
from synthformer.text.data import read_data
from synthformer.text.error_rates import word_errors

RATE = 16_000
TOY = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE, PRECISION = ("cpu", "float32") if TOY else ("cuda", "bfloat16")
DTYPE = getattr(torch, PRECISION)


class Runs(NamedTuple):
    model: Callable[[], object]
    whole: Callable[[], object]


def random_parakeet(head, folder):
    """The peer's model, also saved in `folder`. TDT writes a token every second frame."""
    encoder = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 8}
    encoder |= {"intermediate_size": 4096, "num_mel_bins": 80 if head == "ctc" else 128}
    blank = 1024 if head == "ctc" else 8192
    if TOY:
        encoder |= {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
        encoder |= {"intermediate_size": 16, "subsampling_conv_channels": 4}
    transducer = {"blank_token_id": blank, "decoder_hidden_size": 16 if TOY else 640}
    rest = {"pad_token_id": blank} if head == "ctc" else transducer
    config = getattr(transformers, f"Parakeet{head.upper()}Config")(
        vocab_size=blank + 1, encoder_config=encoder, **rest
    )
    torch.manual_seed(0)
    with torch.device(DEVICE):
        model = getattr(transformers, f"ParakeetFor{head.upper()}")(config).eval().to(DTYPE)
    # Both heads are made sure of themselves, or the recognizer would listen again.
    if head == "ctc":
        model.ctc_head.weight.data *= 1000
    else:
        model.joint.head.bias.data[[10, blank + 1 + config.durations.index(2)]] = 30
    model.save_pretrained(folder)
    pieces = tokenizers.models.BPE({f"▁w{token}": token for token in range(blank)}, [])
    tokenizers.Tokenizer(pieces).save(str(Path(folder) / "tokenizer.json"))
    if head == "tdt":
        model.generation_config.update(decoder_start_token_id=blank, max_new_tokens=10_000)
        model.generation_config.suppress_tokens = list(range(blank + 1, blank + 6))
    return model


def bursts(seconds):
    """Four a second: no pause to shorten, and no voice to listen to again."""
    time = np.arange(round(max(seconds) * RATE)) / RATE
    sound = np.random.default_rng(0).normal(0, 0.1, len(time)) * np.sin(4 * np.pi * time) ** 2
    return [sound[: round(length * RATE)].astype(np.float32) for length in seconds]


def utterance_seconds(data, count):
    random = np.random.default_rng(0)
    if data is None:
        return random.lognormal(np.log(6), 0.6, count).clip(1, 25)
    rows = read_data(data, labelled=False)
    return [len(read_audio(rows[i].clip)) / RATE for i in random.permutation(len(rows))[:count]]


def peer(model, clips, batch_size):
    """Batches of like length."""
    bins = model.config.encoder_config.num_mel_bins
    extract = partial(transformers.ParakeetFeatureExtractor(bins), sampling_rate=RATE)
    clips = sorted(clips, key=len)

    def batches():
        for start in range(0, len(clips), batch_size):
            yield extract(clips[start : start + batch_size], return_tensors="pt").to(DEVICE, DTYPE)

    def run(batches):
        outputs = (model.generate(**batch) for batch in batches)
        return [getattr(output, "sequences", output).tolist() for output in outputs]

    return Runs(partial(run, list(batches())), lambda: run(batches()))


def packs_of(backend, clips):
    """Features, in packs of the size that the engine takes."""
    packs, room = [], 0
    for clip in clips:
        if room <= 0:
            packs.append([])
            room = backend.pack_frames * backend.model.frame_seconds * RATE
        packs[-1].append(clip)
        room -= len(clip)
    return [backend.features(pack) for pack in packs]


def ours(recognizer, clips):
    model, packs = recognizer.backend.model, packs_of(recognizer.backend, clips)

    def run():
        encoded = map(model, packs)
        return [decode_greedy(model.head, frames[0], layout.lengths) for frames, layout in encoded]

    return Runs(run, partial(recognizer.transcribe_many, clips, sample_rate=RATE))


def matrix_products(backend, clips):
    """The encoder's products with its weights and nothing else, for the same packs."""
    linear = torch.nn.functional.linear
    calls = []

    def record(x, weight, bias=None):
        calls.append((x.shape, weight))
        return linear(x, weight, bias)

    with patch("torch.nn.functional.linear", record):
        for pack in packs_of(backend, clips):
            backend.model(pack)
    inputs = torch.randn(max(shape.numel() for shape, _ in calls), device=DEVICE, dtype=DTYPE)

    def run():
        for shape, weight in calls:
            output = linear(inputs[: shape.numel()].view(shape), weight)
        return output.flatten()[0].item()  # waits for the card

    return run


def load(folder, fused):
    with patch.dict(os.environ, {SWITCH: str(int(fused))}):
        return synthformer.load(folder, device=DEVICE, precision=PRECISION)


def check(plain, fused, clips):
    """Stop if the kernels are wrong, or if the recognizer does other work than the peer."""
    expected, frames = (r.backend.model(r.backend.features(clips))[0] for r in (plain, fused))
    if not (frames - expected).norm() <= 0.05 * expected.norm():
        raise SystemExit("The fused encoder differs from the plain one.")
    counts = []
    with plain.backend.model.register_forward_hook(lambda *call: counts.extend(call[2][1].lengths)):
        plain.transcribe_many(clips, sample_rate=RATE)
    if abs(sum(counts) / expected.shape[1] - 1) > 0.05:
        raise SystemExit(f"The recognizer encoded {sum(counts)} frames of {expected.shape[1]}.")


@torch.inference_mode()
def speed(head, clips, clip, batch_sizes, compile_mode):
    with TemporaryDirectory() as folder:
        eager = random_parakeet(head, folder)
        plain, fused = load(folder, False), load(folder, True)
    check(plain, fused, clips[:32])
    compiled = copy.deepcopy(eager)
    how = {"backend": "eager"} if TOY else {"mode": compile_mode}
    compiled.encoder.compile(dynamic=True, **how)
    engines = {"Synthformer": partial(ours, plain), "Synthformer, fused": partial(ours, fused)}
    for kind, model in (("eager", eager), ("compiled", compiled)):
        for size in batch_sizes:
            engines[f"transformers, {kind}, batch {size}"] = partial(peer, model, batch_size=size)

    def measure(clips):
        """Milliseconds, as (engines, model and whole)."""
        runs = [run for engine in engines.values() for run in engine(clips)]
        return np.reshape(milliseconds(runs), (-1, 2))

    many, one = measure(clips), measure([clip])
    (floor,) = milliseconds([matrix_products(plain.backend, clips)])
    audio = 1000 * sum(map(len, clips)) / RATE
    columns = "× real time, model", "× real time, whole", "One clip, model, ms", "Whole, ms"
    header(head.upper(), *columns, "Products' share of the model's time, %")
    for name, bulk, alone in zip(engines, many, one, strict=True):
        row(name, *audio / bulk, *alone, 100 * floor / bulk[0])
    times = np.hstack([many, one])
    best = {"eager": times[2 : -len(batch_sizes)], "compiled": times[-len(batch_sizes) :]}
    header("Speed-up", "Throughput, model", "Whole", "Latency, model", "Whole")
    for name, own in zip(engines, times[:2], strict=False):
        for kind, theirs in best.items():
            row(f"{name}, over the best {kind}", *theirs.min(0) / own)


def accuracy(model, data):
    """A trained model on the card, against the same in float32 on the CPU."""
    rows, on_cpu = read_data(data), None
    header("Device", "Precision", "Fused", "WER, %", "Transcripts unlike the CPU's")
    on_card = [
        (fused, DEVICE, precision) for precision in ("float32", PRECISION) for fused in (0, 1)
    ]
    for fused, device, precision in [(0, "cpu", "float32"), *on_card]:
        with patch.dict(os.environ, {SWITCH: str(fused)}):  # `local` reads it as it runs
            recognizer = synthformer.load(model, device=device, precision=precision)
            texts = [t.text for t in recognizer.transcribe_many(one.clip for one in rows)]
        on_cpu = on_cpu or texts
        errors = word_errors([one.text for one in rows], texts)
        row(device, precision, bool(fused), 100 * errors.rate, sum(map(str.__ne__, texts, on_cpu)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="take utterance lengths from here")
    parser.add_argument("--head", nargs="*", default=["ctc", "tdt"], choices=["ctc", "tdt"])
    parser.add_argument("--utterances", type=int, default=1024)
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[32, 128], help="the peer's")
    parser.add_argument("--compile-mode", default="default", help="the peer's, for torch.compile")
    parser.add_argument("--trained", help="also compare this model's transcripts of DATA")
    options = parser.parse_args()
    if options.trained and not options.data:
        parser.error("--trained needs DATA.")
    if not (TOY or torch.cuda.is_available()):
        raise SystemExit("This benchmark needs a CUDA card.")
    os.environ.pop(SWITCH, None)
    if TOY:
        print("Interpreted at toy sizes: this checks the script, and its times mean nothing.")
        *clips, clip = bursts([*np.minimum(utterance_seconds(options.data, 2), 1) * [1, 0.6], 1])
    else:
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
        *clips, clip = bursts([*utterance_seconds(options.data, options.utterances), 10])
    seconds = sum(map(len, clips)) / RATE
    print(f"{len(clips)} utterances, {seconds:.0f} s in all; one clip of {len(clip) / RATE:.0f} s")
    for head in options.head:
        torch.compiler.reset()
        speed(head, clips, clip, options.batch_sizes, options.compile_mode)
    if options.trained:
        accuracy(options.trained, options.data)


if __name__ == "__main__":
    main()
