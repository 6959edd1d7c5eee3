"""The cases of people who build models. Each does a fixed amount of work, on the CPU."""

from dataclasses import replace
from functools import partial

from harness import SCALE, case, run_command

import synthformer

TINY = ["--preset", "tiny", "--device", "cpu"]
MIXERS_OF_ALL_PAIRS = (
    *("attention", "dense", "random", "fixed", "factorized-dense", "factorized-random"),
    *("per-position", "dense+attention"),
)
DIM, HEADS, PASSES = 128, 4, 5


def train_in_python(inputs, steps, **options):
    """The corpus grows with the steps, so that screening and validation grow too."""
    data, train = inputs.manifest(4 * steps), synthformer.train
    return partial(train, data, inputs.new_folder(), steps=steps, device="cpu", **options)


def train_by_command(inputs, steps, head):
    data, output = inputs.manifest(4 * steps), inputs.new_folder()
    return ["train", data, "--output", output, *TINY, "--head", head, "--steps", steps]


for head in ("ctc", "rnnt", "tdt"):
    name = f"train tiny, {head}"
    case(name, "Python", 10, "steps")(partial(train_in_python, preset="tiny", head=head))
    case(name, "command", 10, "steps")(partial(train_by_command, head=head))


@case("train Conformer-S, rnnt", "Python", 1, "steps")
def _(inputs, steps):
    options = {"valid": inputs.manifest(2), "config": {"optimization": {"validations": 1}}}
    data, output, train = inputs.manifest(100), inputs.new_folder(), synthformer.train
    return partial(train, data, output, steps=steps, device="cpu", **options)


def teacher(inputs):
    folder = inputs.scratch / "teacher"
    if not folder.exists():
        run_command(["train", inputs.manifest(40), "--output", folder, *TINY, "--steps", 1])
    return folder


@case("distill tiny", "Python", 10, "utterances")
def _(inputs, count):
    data, output, distill = inputs.manifest(count), inputs.new_folder(), synthformer.distill
    return partial(distill, data, output, model=teacher(inputs), device="cpu")


@case("distill tiny", "command", 10, "utterances")
def _(inputs, count):
    options = ["--output", inputs.new_folder(), "--model", teacher(inputs), "--device", "cpu"]
    return ["distill", inputs.manifest(count), *options]


def lm_train_command(inputs, steps, output):
    text = inputs.text(2048 * steps)
    return ["lm", "train", text, "--output", output, "--steps", steps, "--device", "cpu"]


def language_model(inputs):
    folder = inputs.scratch / "language model of one step"
    if not folder.exists():
        run_command(lm_train_command(inputs, 1, folder))
    return folder


@case("lm train", "Python", 10, "steps")
def _(inputs, steps):
    from synthformer import lm

    return partial(
        lm.train,
        inputs.text(2048 * steps).read_text(),
        inputs.new_folder(),
        optimization=replace(lm.OPTIMIZATION, steps=steps),
        settings=lm.RunSettings(device="cpu"),
    )


@case("lm train", "command", 10, "steps")
def _(inputs, steps):
    return lm_train_command(inputs, steps, inputs.new_folder())


@case("lm score", "Python", 10_000, "bytes")
def _(inputs, size):
    from synthformer import lm

    return partial(lm.score, lm.load(language_model(inputs)), inputs.text(size).read_text())


@case("lm score", "command", 10_000, "bytes")
def _(inputs, size):
    return ["lm", "score", inputs.text(size), "--model", language_model(inputs), "--device", "cpu"]


@case("lm generate", "Python", 300, "characters")
def _(inputs, length):
    from synthformer import lm

    return partial(list, lm.generate(lm.load(language_model(inputs)), length=length, seed=0))


@case("lm generate", "command", 300, "characters")
def _(inputs, length):
    return ["lm", "generate", "--model", language_model(inputs), "--length", length, "--seed", 0]


def layer_passes(inputs, frames, name, batch):
    """Forward and backward passes, after one that compiles oneDNN's kernels."""
    import torch

    from synthformer import nn
    from synthformer.training.heap import keep_freed_memory

    keep_freed_memory()  # as the training loop does
    if name == "convolution":
        layer = nn.ConvolutionModule(DIM)
    else:
        layer = nn.build_mixer(name, DIM, HEADS, max_length=frames, rank=8)
    x = torch.randn(batch, frames, DIM, requires_grad=True)

    def run(passes):
        for _ in range(passes):
            torch.autograd.grad(layer(x).sum(), [x, *layer.parameters()], allow_unused=True)

    run(1)
    return partial(run, PASSES)


for name in MIXERS_OF_ALL_PAIRS:
    passes = partial(layer_passes, name=name, batch=4)
    case(f"layer {name}", "Python", 150, "frames", job_growth=SCALE**2)(passes)
for name in ("local", "convolution"):
    case(f"layer {name}", "Python", 8_000, "frames")(partial(layer_passes, name=name, batch=1))
