"""The fused branches against the plain ones: on a GPU, or under TRITON_INTERPRET=1."""

import copy

import pytest
import torch
from layer_cases import needs_triton
from sounds import RATE, voice
from tiny_models import save_tiny_model, tiny_model
from torch.testing import assert_close

import synthformer
from synthformer.backends.cuda.loading import place
from synthformer.nn import Layout, kernels

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
HALF = torch.bfloat16 if DEVICE.type == "cuda" else torch.float16  # all that the interpreter has
pytestmark = [pytest.mark.triton, needs_triton]


@pytest.fixture(autouse=True)
def switched_on(monkeypatch):
    monkeypatch.setenv(kernels.SWITCH, "1")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def fused_branches(block):
    kinds = {name: type(branch).__name__ for name, branch in block.named_children()}
    return {name for name, kind in kinds.items() if kind.startswith("Fused")}


@torch.inference_mode()
def assert_equals_plain(name, lengths, dtype=torch.float32, **changes):
    model = tiny_model(mixers=("attention",), **changes)
    block = place(copy.deepcopy(model), DEVICE, dtype).encoder.blocks[0]
    assert name in fused_branches(block)
    x = (torch.randn(1, sum(lengths), model.config.dim) + 1).to(dtype)

    def run(block, x):
        layouts = [] if name.startswith("feed") else [Layout.packed(lengths, x.device)]
        return getattr(block, name)(x, *layouts)

    given = x.to(DEVICE, copy=True)
    ours = run(block, given)
    assert given.cpu().equal(x)
    plain = run(model.double().encoder.blocks[0], x.double())  # float64 has no kernels
    tolerance = (
        64 * torch.finfo(dtype).eps if dtype == torch.float32 else 8 * torch.finfo(dtype).eps
    )
    assert_close(ours.cpu().double(), plain, rtol=0, atol=tolerance)


@pytest.mark.parametrize(("dim", "frames"), [(6, 1), (64, 33), (70, 37)])
def test_norm_and_residual(dim, frames):
    assert_equals_plain("feed_forward_in", [frames], dim=dim)


@pytest.mark.parametrize(
    ("dim", "kernel_size", "lengths"),
    [(70, 9, [3, 0, 41, 1, 19]), (6, 32, [17, 2, 9]), (6, 4, [1]), (6, 1, [33])],
)
def test_convolution(dim, kernel_size, lengths):
    assert_equals_plain("convolution", lengths, dim=dim, kernel_size=kernel_size)


@pytest.mark.parametrize(
    ("dim", "heads", "lengths"),
    [(36, 2, [3, 0, 49, 1, 16]), (6, 3, [1]), (128, 1, [17, 32])],
)
def test_attention(dim, heads, lengths):
    assert_equals_plain("mixing", lengths, dim=dim, heads=heads)


@pytest.mark.parametrize("length", [32, 33])
def test_attention_at_and_past_the_end_of_its_table(length, monkeypatch):
    monkeypatch.setattr("synthformer.backends.cuda.attention._REACH_STEP", 32)
    assert_equals_plain("mixing", [length], dim=8, heads=1)


@pytest.mark.parametrize("name", ["feed_forward_out", "mixing", "convolution"])
def test_half_precision(name):
    assert_equals_plain(name, [5, 35], HALF, dim=16, heads=1)


@pytest.mark.parametrize(
    ("changes", "swapped"),
    [
        ({"causal": True}, set()),
        ({"mixers": ("local+attention",)}, {"convolution"}),
        ({"dim": 130, "heads": 1, "convolution": False}, set()),
    ],
)
def test_branches_without_a_kernel_stay_as_they_are(changes, swapped):
    block = place(tiny_model(**changes), DEVICE, torch.float32).encoder.blocks[0]
    assert fused_branches(block) == {"feed_forward_in", "feed_forward_out", *swapped}


@pytest.mark.parametrize(("head", "second"), [("ctc", "attention"), ("tdt", "local")])
def test_the_recognizer_gives_the_plain_models_transcripts(head, second, tmp_path, monkeypatch):
    save_tiny_model(tmp_path, head, mixers=("attention", second), local_pools=2, kernel_size=3)
    clips = [voice(1.5), voice(0.7, seed=1)]

    def transcribe(device):
        recognizer = synthformer.load(tmp_path, device=device, precision="float32")
        transcripts = recognizer.transcribe_many(clips, sample_rate=RATE)
        words = [[(w.word, w.start, w.end) for w in transcript.words] for transcript in transcripts]
        return words, fused_branches(recognizer.backend.model.encoder.blocks[0])

    words, swapped = transcribe(DEVICE.type)
    assert any(words) and len(swapped) == 4
    monkeypatch.delenv(kernels.SWITCH)
    assert transcribe("cpu") == (words, set())
