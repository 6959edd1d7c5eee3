import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tone_corpus import RATE, say, small, write_corpus

import synthformer
from synthformer import OptionError


@pytest.mark.parametrize(
    ("head", "mixer"), [("ctc", "attention"), ("rnnt", "local"), ("tdt", "attention+local")]
)
def test_a_trained_model_transcribes_a_recording_that_it_never_heard(tmp_path, head, mixer):
    config = small(augmentation={"join_share": 0, "frequency_masks": 0})
    data, output = write_corpus(tmp_path, 40), tmp_path / "model"
    summary = synthformer.train(
        data, output, preset="tiny", head=head, mixer=mixer, steps=150, config=config
    )
    assert summary.scores == {"wer": 0}
    sentence = "mid low high"
    recognizer = synthformer.load(output, precision="float32")
    assert recognizer.transcribe(say(sentence.split(), seed=99), sample_rate=RATE).text == sentence
    curves = EventAccumulator(str(output / "training" / "curves" / "train")).Reload()
    assert [point.step for point in curves.Scalars("valid/wer")] == [150]


def test_epochs_end_a_run_that_has_no_other_limit(tmp_path):
    config = small(data={"epochs": 3, "batch_seconds": 1000})
    assert synthformer.train(write_corpus(tmp_path), tmp_path / "a", config=config).steps == 3


def test_marks_for_unknown_words_are_left_out_of_the_transcripts(tmp_path):
    for name, style in [("clean", str), ("marked", "<unk> {} <UNK>".format)]:
        synthformer.train(
            write_corpus(tmp_path, 24, style), tmp_path / name, steps=1, config=small()
        )
    models = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("clean", "marked")]
    assert models[0] == models[1]


def test_other_data_cannot_resume_a_run(tmp_path):
    synthformer.train(write_corpus(tmp_path, 24), tmp_path / "a", steps=1, config=small())
    with pytest.raises(OptionError, match="training data was"):
        synthformer.train(write_corpus(tmp_path, 25), tmp_path / "a", steps=1, config=small())
