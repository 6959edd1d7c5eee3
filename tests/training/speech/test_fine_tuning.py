import pytest
import torch
from safetensors.torch import load_file
from tiny_models import save_tiny_model
from tone_corpus import RATE, say, small, write_corpus

import synthformer
from synthformer import DataError, OptionError
from synthformer.checkpoints.speech import load_speech_model


def fine_tune(folder, base, style=str, steps=2, **options):
    data = write_corpus(folder, style=style)
    options = {"config": {"data": {"batch_seconds": 8}}} | options
    synthformer.train(data, folder / "tuned", from_model=base, steps=steps, **options)
    return folder / "tuned"


def changed(before, after):
    old, new = (load_file(folder / "model.safetensors") for folder in (before, after))
    return {name for name in old if not torch.equal(old[name], new[name])}


@pytest.mark.parametrize("head", ["ctc", "tdt"])
def test_frozen_layers_and_statistics_stay_and_the_rest_learns(tmp_path, head):
    base = save_tiny_model(tmp_path / "base", head)
    names = changed(base, fine_tune(tmp_path, base, freeze_layers=1))
    assert not [name for name in names if name.startswith(("subsampling", "encoder.blocks.0"))]
    assert not [name for name in names if "running" in name]
    assert {"encoder.blocks.1.convolution.bn.weight", "head.output.weight"} <= names


@pytest.mark.parametrize(("old", "new"), [("ctc", "tdt"), ("tdt", "tdt"), ("rnnt", "ctc")])
def test_a_new_vocabulary_gets_a_new_head_on_the_old_encoder(tmp_path, old, new):
    base = save_tiny_model(tmp_path / "base", old)
    style = lambda text: text.replace("low", "низко")  # noqa: E731
    tuned = fine_tune(tmp_path, base, style, new_vocabulary=True, head=new, freeze_layers=2)
    model, tokenizer = load_speech_model(tuned)
    assert (model.config.head, model.config.blank) == (new, len(tokenizer.pieces))
    assert tokenizer.decode(tokenizer.encode("низко mid")) == "низко mid"
    torch.testing.assert_close(
        model.encoder.state_dict(), load_speech_model(base)[0].encoder.state_dict()
    )


def test_capitals_and_marks_that_a_vocabulary_lacks_change_nothing(tmp_path):
    base = save_tiny_model(tmp_path / "base")
    plain = fine_tune(tmp_path / "a", base)
    assert not changed(plain, fine_tune(tmp_path / "b", base, lambda text: text.upper() + "!"))


def test_another_starting_model_of_the_same_name_cannot_resume_a_run(tmp_path):
    fine_tune(tmp_path, save_tiny_model(tmp_path / "base"))
    with pytest.raises(OptionError, match="from was"):
        fine_tune(tmp_path, save_tiny_model(tmp_path / "base", seed=1))


def test_letters_that_a_vocabulary_lacks_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"line \d+: .*cannot write '7'.*--new-vocabulary"):
        fine_tune(tmp_path, save_tiny_model(tmp_path / "base"), lambda t: t.replace("low", "7"))


@pytest.fixture(scope="module")
def punctuating(tmp_path_factory):
    folder = tmp_path_factory.mktemp("punctuating")
    data = write_corpus(folder, 40, lambda text: text.title() + ".")
    config = small(augmentation={"frequency_masks": 0})
    synthformer.train(data, folder / "model", preset="tiny", steps=200, config=config)
    return folder / "model"


@pytest.mark.parametrize(("keep", "expected"), [(True, "Mid Low."), (False, "Mid Low")])
def test_upper_case_transcripts_leave_a_model_punctuating(tmp_path, punctuating, keep, expected):
    config = {
        "fine_tuning": {"keep_punctuation": keep},
        "optimization": {"learning_rate": 0.005, "validations": 1},
        "augmentation": {"frequency_masks": 0, "join_share": 0},
    }
    style = str.upper if keep else str.title
    tuned = fine_tune(tmp_path, punctuating, style, steps=40, config=config)
    recognizer = synthformer.load(tuned, precision="float32")
    text = recognizer.transcribe(say(["mid", "low"]), sample_rate=RATE).text
    assert text == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mixer": "local"}, "mixer cannot change"),
        ({"preset": "s"}, "not both"),
        ({"freeze_layers": 3}, "the model has 2 layers"),
        ({"config": {"model": {"vocabulary_size": 9}}}, "needs --new-vocabulary"),
    ],
)
def test_options_that_cannot_apply_are_refused(tmp_path, options, message):
    with pytest.raises(OptionError, match=message):
        fine_tune(tmp_path, save_tiny_model(tmp_path / "base"), **options)
