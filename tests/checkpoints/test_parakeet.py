"""Our model against transformers', on the same checkpoint folders."""

import json

import numpy as np
import pytest
import torch
import transformers
from tiny_models import HEADS, PIECES, stir, tiny_tokenizer

from synthformer.audio.reading import read_audio
from synthformer.checkpoints.speech import load_speech_model
from synthformer.decoding.greedy import decode_greedy

BLANK = len(PIECES)


def tiny_peer(head):
    encoder = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 64,
        "subsampling_conv_channels": 8,
        # The two published checkpoints differ in these.
        "num_mel_bins": 80 if head == "ctc" else 128,
        "scale_input": head == "ctc",
        "attention_bias": head == "ctc",
        "convolution_bias": head == "ctc",
    }
    transducer = {"blank_token_id": BLANK, "decoder_hidden_size": 24}
    extra = {"pad_token_id": BLANK} if head == "ctc" else transducer
    config = getattr(transformers, f"Parakeet{head.upper()}Config")(
        vocab_size=BLANK + 1, encoder_config=encoder, **extra
    )
    torch.manual_seed(0)
    peer = stir(getattr(transformers, f"ParakeetFor{head.upper()}")(config))
    if head != "ctc":
        peer.generation_config.max_new_tokens = 10_000
        peer.generation_config.decoder_start_token_id = BLANK
    if head == "tdt":
        peer.generation_config.suppress_tokens = list(range(BLANK + 1, BLANK + 6))
        peer.joint.head.bias.data[BLANK + 1] -= 3  # the peer has no guard against staying put
    return peer


@torch.inference_mode()
def assert_matches_peer(name, peer, clips):
    model, _ = load_speech_model(name)
    extractor = transformers.ParakeetFeatureExtractor(feature_size=model.config.mel_bins)
    frames, layout = model([model.features(torch.from_numpy(clip)) for clip in clips])
    decoded = decode_greedy(model.head, frames[0], layout.lengths)

    for clip, ours, tokens in zip(clips, frames[0].split(layout.lengths), decoded, strict=True):
        inputs = extractor(clip, sampling_rate=16000, return_tensors="pt")
        encoded = peer.encoder(**inputs)
        theirs = encoded.last_hidden_state[encoded.attention_mask.bool()]
        assert ours.shape == theirs.shape
        assert (ours - theirs).abs().max() < 1e-3 * theirs.abs().max()

        if model.config.head == "ctc":
            ids = peer.generate(**inputs)[0].unique_consecutive()
        else:
            ids = peer.generate(**inputs).sequences[0]
        assert tokens
        assert [token.id for token in tokens] == ids[ids != model.config.blank].tolist()


@pytest.mark.filterwarnings("ignore:Using the model-agnostic")
@pytest.mark.parametrize("head", HEADS)
def test_a_random_checkpoint_gives_the_peers_frames_and_tokens(head, tmp_path):
    peer = tiny_peer(head)
    peer.save_pretrained(tmp_path)
    (tmp_path / "tokenizer.json").write_text(tiny_tokenizer().serialised, encoding="utf-8")
    random = np.random.default_rng(0)
    clips = [random.normal(0, 0.1, size).astype(np.float32) for size in (16000, 5321, 23040)]
    assert_matches_peer(tmp_path, peer, clips)


@pytest.mark.real_models
@pytest.mark.filterwarnings("ignore:Using the model-agnostic")
@pytest.mark.parametrize(
    ("name", "peer_class"),
    [
        ("nvidia/parakeet-ctc-0.6b", "ParakeetForCTC"),
        ("nvidia/parakeet-tdt-0.6b-v3", "ParakeetForTDT"),
    ],
)
def test_a_published_checkpoint_gives_the_peers_frames_and_tokens(name, peer_class, data):
    peer = getattr(transformers, peer_class).from_pretrained(name, dtype=torch.float32)
    lines = (data / "librispeech/dev-other.jsonl").read_text().splitlines()[::120]
    paths = [data / "librispeech" / json.loads(line)["audio_filepath"] for line in lines]
    assert_matches_peer(name, peer, [read_audio(path) for path in paths])
