"""What a card runs by default. Without one, the CPU and the meta device stand in for it."""

import copy
import threading
import weakref

import pytest
import torch
from sounds import hiss
from tiny_models import tiny_model
from torch.testing import assert_close

from synthformer.backends.backend import Backend
from synthformer.backends.cuda.features import packed_features
from synthformer.backends.cuda.loading import fitting_frames, place
from synthformer.decoding.greedy import decode_greedy
from synthformer.decoding.search import Search
from synthformer.errors import OptionError, SynthformerError
from synthformer.nn import kernels
from synthformer.recognition.engine import Engine

CPU = torch.device("cpu")
DEVICE = torch.device("cuda") if torch.cuda.is_available() else CPU
# Loud beside quiet, and ends on, just after and just before a hop.
CLIPS = [hiss(n / 16_000, 0.1 ** (n % 4), n) for n in (8000, 320, 4959, 321, 12_162, 479)]


@pytest.fixture(autouse=True)
def plain_float32(monkeypatch):
    monkeypatch.delenv(kernels.SWITCH, raising=False)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def features_of(model):
    return [model.features(torch.from_numpy(clip)) for clip in CLIPS]


@pytest.mark.parametrize("changes", [{}, {"normalise_bins": False}, {"causal": True}])
def test_packed_features_are_those_of_each_clip(changes):
    model = tiny_model(**changes)
    packed = packed_features(model, CLIPS, DEVICE)
    assert_close(packed, features_of(model), rtol=0, atol=2e-3, check_device=False)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.04)])
@pytest.mark.parametrize("head", ["ctc", "tdt"])
@torch.inference_mode()
def test_a_placed_model_gives_the_plain_ones_frames_in_float32(head, dtype, tolerance):
    plain = tiny_model(head, mixers=("attention", "local"))
    placed, features = place(copy.deepcopy(plain), DEVICE, dtype), features_of(plain)
    frames, layout = placed([utterance.to(DEVICE, dtype) for utterance in features])
    expected = plain(features)[0]
    assert (frames.cpu() - expected).norm() < tolerance * expected.norm()
    assert_close(placed.head.state_dict(), plain.head.state_dict(), check_device=False)
    assert any(decode_greedy(placed.head, frames[0], layout.lengths))


def test_batch_norm_is_folded_before_it_is_rounded():
    plain = tiny_model()
    module = plain.encoder.blocks[0].convolution
    module.dw_conv.bias.data += 300
    module.bn.running_mean += 300
    placed = place(copy.deepcopy(plain), DEVICE, torch.bfloat16).encoder.blocks[0].convolution
    x = torch.randn(1, 20, 48)
    expected = module(x)
    assert (placed(x.to(DEVICE, torch.bfloat16)).cpu() - expected).norm() < 0.02 * expected.norm()


@torch.inference_mode()
def test_encoding_keeps_to_its_device_and_reads_nothing_back():
    meta = torch.device("meta")  # has no values to read, and refuses the CPU's tensors
    model = place(tiny_model(mixers=("attention", "local"), local_pools=2), meta, torch.bfloat16)
    frames, layout = model(Backend(model, meta, "bfloat16", 1, 1, 100).features(CLIPS))
    assert layout.lengths == (7, 1, 4, 1, 10, 1)
    assert model.head(frames).is_meta


def test_a_model_that_does_not_fit_is_one_clear_line(monkeypatch):
    def refuse(*_):
        raise torch.OutOfMemoryError

    model = tiny_model()
    monkeypatch.setattr(model.encoder, "to", refuse)
    with pytest.raises(OptionError, match="too little free memory for the model"):
        place(model, DEVICE, torch.float32)


def test_packs_follow_the_free_memory_up_to_a_limit(monkeypatch):
    def frames(free, dtype=torch.bfloat16):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free, 80 * 2**30))
        return fitting_frames(model.to(dtype), DEVICE)

    model = tiny_model(mel_bins=128, subsampling_channels=256)  # Parakeet's front end
    one = frames(2**30)
    first_convolution = 2 * 4 * 64 * 256  # bytes a frame
    assert 2**30 / 16 < one * first_convolution < 2**30 / 4
    assert frames(2**32) == pytest.approx(4 * one, rel=0.01)
    assert frames(2**30, torch.float32) == pytest.approx(one / 2, rel=0.01)
    assert (frames(0), frames(80 * 2**30)) == (1, 16_000)


class SmallCard:
    """A model's hook that runs out of memory on packs of over `room` feature rows."""

    def __init__(self, room):
        self.room, self.packs, self.failed = room, [], []
        self.queued = threading.Event()

    def __call__(self, model, arguments):
        self.queued.wait()
        assert not any(activation() is not None for activation in self.failed), "still held"
        self.packs.append(len(arguments[0]))
        activation = torch.cat(arguments[0])
        if len(activation) > self.room:
            self.failed.append(weakref.ref(activation))
            raise torch.OutOfMemoryError

    def run(self, engine, clips):
        def job(clip):
            return [token.id for token in (yield clip)]

        self.queued.clear()
        search = Search()
        futures = [engine.submit(job(clip), search) for clip in clips]
        self.queued.set()
        return [future.exception() or future.result() for future in futures]


@pytest.fixture
def card_and_engine():
    model, card = tiny_model(), SmallCard(room=10_000)
    model.register_forward_pre_hook(card)
    engine = Engine(Backend(model, CPU, "float32", 1, 1, 1_000))
    yield card, engine
    engine.close()


def test_running_out_of_memory_loses_nothing_and_later_packs_stay_smaller(card_and_engine):
    card, engine = card_and_engine
    clips = [hiss(0.2, 0.1, seed) for seed in range(24)]
    expected = card.run(engine, clips)
    card.room = 5 * 20
    assert card.run(engine, clips) == expected
    assert card.failed
    card.failed.clear()
    card.packs.clear()
    assert card.run(engine, clips) == expected
    assert not card.failed and max(card.packs) >= 3


def test_a_piece_that_cannot_fit_fails_alone_with_one_clear_line(card_and_engine):
    card, engine = card_and_engine
    card.room = 100
    before, error, after = card.run(engine, [hiss(0.5), hiss(2), hiss(0.5)])
    assert before == after != []
    assert isinstance(error, SynthformerError) and "too little free memory" in str(error)
