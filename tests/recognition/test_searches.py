import numpy as np
import pytest
from media import sweep
from tiny_language import tiny_language_model
from tiny_models import save_tiny_model

import synthformer
from synthformer.checkpoints.language import save_language_model
from synthformer.decoding.search import Search
from synthformer.errors import ModelError, OptionError
from synthformer.recognition.searches import build_search


@pytest.fixture(scope="module")
def recognizer(tmp_path_factory):
    return synthformer.load(save_tiny_model(tmp_path_factory.mktemp("model")), precision="float32")


@pytest.fixture
def lm(tmp_path):
    save_language_model(tmp_path, tiny_language_model())
    return tmp_path


def search_for(recognizer, **options):
    return build_search(recognizer.backend, recognizer.tokenizer, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "klingon"}, "is not one of"),
        ({"language": "ru"}, "none of the letters"),
        ({"beam": 0}, "from 1 to 64"),
        ({"beam": 65}, "from 1 to 64"),
        ({"beam": 2.5}, "whole number"),
        ({"hotwords": "Sydney"}, "must be a list"),
        ({"hotwords": 3}, "must be a list"),
        ({"hotwords": [("Sydney", 2.0)]}, "not a word or phrase"),
    ],
)
def test_a_bad_option_is_refused_before_any_audio_is_read(recognizer, options, message):
    with pytest.raises(OptionError, match=message):
        recognizer.transcribe_each(["absent.wav"], **options)


def test_a_folder_without_a_language_model_is_refused(recognizer, tmp_path):
    for folder in (tmp_path / "absent", tmp_path, save_tiny_model(tmp_path / "speech")):
        with pytest.raises(ModelError):
            recognizer.transcribe_each(["absent.wav"], lm=folder)


def test_equal_options_share_one_search(recognizer, lm):
    first = search_for(recognizer, language="EN", hotwords=["abc"], lm=lm)
    assert first is search_for(recognizer, language="en-US", hotwords=iter(["abc"]), lm=str(lm))
    assert first != search_for(recognizer, language="en", hotwords=["abd"], lm=lm)


def test_a_language_model_implies_a_beam_and_is_read_again_only_when_it_changes(recognizer, lm):
    implied, given = search_for(recognizer, lm=lm), search_for(recognizer, lm=lm, beam=3)
    assert (implied.width, given.width) == (8, 3)
    assert implied.rescorer.model is given.rescorer.model
    save_language_model(lm, tiny_language_model("attention"))
    assert search_for(recognizer, lm=lm).rescorer.model.config.mixer == "attention"


def test_the_options_reach_the_search(recognizer, lm, monkeypatch):
    options = {"language": "de", "hotwords": ["abc"], "beam": 3, "lm": lm}
    used, run = set(), Search.run
    monkeypatch.setattr(Search, "run", lambda self, *rest: used.add(self) or run(self, *rest))
    samples = sweep(3, 16000) * np.hanning(48000)
    assert recognizer.transcribe(samples, sample_rate=16000, **options).text
    assert used == {search_for(recognizer, **options)}


@pytest.mark.real_models
def test_real_speech_follows_its_hot_word_and_its_alphabet(data):
    recognizer = synthformer.load()
    speech = data / "librispeech/dev-other/2506/11278/2506-11278-0003.flac"
    assert "snobland" not in recognizer.transcribe(speech).text.lower()
    assert "snobland" in recognizer.transcribe(speech, hotwords=["Snobland"]).text.lower()
    czech = data / "multilingual/cs/common_voice_cs_20512231.mp3"
    assert recognizer.transcribe(czech, language="cs").text.startswith("Nyní jsou")
    assert recognizer.transcribe(czech, language="en").text.startswith("Nyni jsou")
