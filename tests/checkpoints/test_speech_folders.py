import json
import os
import stat

import huggingface_hub
import pytest
import safetensors.torch
import torch
from tiny_models import HEADS, save_tiny_model, tiny_model

from synthformer import ModelError
from synthformer.checkpoints.speech import load_speech_model


@pytest.fixture
def folder(tmp_path):
    return save_tiny_model(tmp_path / "model")


def change_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("head", HEADS)
def test_a_saved_model_equals_the_loaded_one(head, tmp_path):
    loaded, tokenizer = load_speech_model(save_tiny_model(tmp_path, head))
    original = tiny_model(head)
    assert loaded.config == original.config
    torch.testing.assert_close(loaded.state_dict(), original.state_dict(), rtol=0, atol=0)
    assert all(weight.requires_grad for weight in loaded.parameters())
    assert tokenizer.decode(tokenizer.encode("two words")) == "two words"


@pytest.mark.skipif(os.name != "posix", reason="permissions differ")
def test_weights_are_as_readable_as_the_config(folder):
    modes = {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}
    assert len(modes) == 1


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("damage", ["absent", "empty", "cut short", "a web page"])
def test_a_damaged_file_is_named_in_one_line(folder, name, damage):
    path = folder / name
    content = path.read_bytes()
    path.unlink()
    if damage != "absent":
        path.write_bytes({"empty": b"", "cut short": content[:-40]}.get(damage, b"<html>\xff\n"))
    with pytest.raises(ModelError, match=name) as caught:
        load_speech_model(folder)
    assert "\n" not in str(caught.value)


def test_weights_that_are_not_finite_are_refused(folder):
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    weights["head.output.bias"][3] = torch.nan
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    with pytest.raises(ModelError, match="not finite"):
        load_speech_model(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "whisper"}, "is a whisper model"),
        ({"model_type": "parakeet_ctc"}, "lacks 'encoder_config'"),
        ({"format_version": 99}, "upgrade Synthformer"),
        ({"kind": "language"}, "not a speech model"),
        ({"dim": 64}, "does not match config.json"),
        ({"heads": 5}, "not divisible"),
        ({"dim": "wide"}, "config.json is damaged"),
        ({"vocabulary_size": 500}, "the model needs 500"),
    ],
)
def test_another_kind_of_model_is_refused_with_the_cause(folder, changes, message):
    change_config(folder, **changes)
    with pytest.raises(ModelError, match=message):
        load_speech_model(folder)


@pytest.mark.parametrize("name", ["parakeet", "./absent", "/absent/folder", "a/b/c", "", "a/file"])
def test_a_name_that_is_no_model_is_refused_without_the_network(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "file").touch()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", pytest.fail)
    with pytest.raises(ModelError, match="folder"):
        load_speech_model(name)


def test_a_cached_model_needs_no_network_and_an_uncached_one_says_so(tmp_path, monkeypatch):
    repository = tmp_path / "models--someone--tiny"
    save_tiny_model(repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("0" * 40)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="is not cached"):
        load_speech_model("someone/other")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", pytest.fail)
    assert load_speech_model("someone/tiny")[0].config == tiny_model().config
