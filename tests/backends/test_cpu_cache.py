import pytest
import torch
from tiny_models import save_tiny_model

from synthformer.backends.cpu.conversion import load_tuned
from synthformer.checkpoints.speech import SpeechCheckpoint


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTHFORMER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path):
    return save_tiny_model(tmp_path / "model", "tdt")


@torch.inference_mode()
def encode(folder):
    return load_tuned(SpeechCheckpoint.open(folder))([torch.arange(4000.0).sin().view(50, 80)])[0]


def test_a_second_load_reads_no_float_weights(folder, cache, monkeypatch):
    first = encode(folder)
    monkeypatch.setattr(SpeechCheckpoint, "load", pytest.fail)
    assert torch.equal(encode(folder), first)


@pytest.mark.parametrize("damage", ["one bit", "cut short", "longer", "empty"])
def test_a_damaged_cache_is_rebuilt(folder, cache, damage):
    first = encode(folder)
    (path,) = cache.iterdir()
    whole = path.read_bytes()
    flipped = whole[:999] + bytes([whole[999] ^ 64]) + whole[1000:]
    path.write_bytes(
        {"one bit": flipped, "cut short": whole[:-9], "longer": whole * 2}.get(damage, b"")
    )
    assert torch.equal(encode(folder), first)
    assert path.read_bytes() == whole


def test_new_weights_replace_their_stale_cache(folder, cache, tmp_path):
    encode(folder)
    save_tiny_model(folder, "tdt", seed=1)
    retrained = encode(folder)
    assert len(list(cache.iterdir())) == 1
    assert torch.equal(retrained, encode(save_tiny_model(tmp_path / "twin", "tdt", seed=1)))


def test_a_cache_that_cannot_be_written_is_only_a_warning(folder, cache, caplog):
    cache.write_text("a file where the folder should be")
    assert encode(folder).isfinite().all()
    assert "Cannot cache" in caplog.text
