import json
import logging

import pytest
from media import write_audio
from tone_corpus import say, small, write_corpus, write_manifest

import synthformer
from synthformer import DataError
from synthformer.training.speech import samples
from synthformer.training.speech.recipe import prepare, settle


def recipe_for(manifest, **tables):
    return prepare(manifest, None, None, settle("tiny", None, small(**tables), {}))


@pytest.fixture
def flawed(tmp_path):
    """A manifest with four good lines, and what is wrong with each later one."""
    rows = [json.loads(line) for line in write_corpus(tmp_path, 4).read_text().splitlines()]
    (tmp_path / "notes.wav").write_text("not audio")
    flaws = {
        "gone.wav does not exist": {"audio_filepath": "gone.wav"},
        "the text is empty": {"text": "  "},
        "too long for its audio": {"text": "low mid high " * 20},
        "before the clip does": {"offset": 500},
        "notes.wav": {"audio_filepath": "notes.wav"},
        "longest_seconds": {"offset": 0, "duration": None},
    }
    return write_manifest(tmp_path / "a.jsonl", rows + [rows[0] | f for f in flaws.values()]), flaws


def test_every_bad_line_is_named_before_anything_is_written(flawed, tmp_path, caplog):
    manifest, flaws = flawed
    config = small(data={"longest_seconds": 2})
    with pytest.raises(DataError, match="6 of the lines"):
        synthformer.train(manifest, tmp_path / "out", preset="tiny", config=config)
    for number, cause in enumerate(flaws, start=5):
        assert any(f"a.jsonl, line {number}:" in m and cause in m for m in caplog.messages)
    assert not (tmp_path / "out").exists()


def test_bad_lines_can_be_skipped(flawed):
    assert (
        len(recipe_for(flawed[0], data={"skip_bad_lines": True, "longest_seconds": 2}).lines) == 4
    )


def test_held_out_lines_are_not_trained_on_whatever_the_seed(tmp_path):
    manifest = write_corpus(tmp_path, 60)
    recipe, other = recipe_for(manifest), recipe_for(manifest, run={"seed": 1})
    assert (len(recipe.lines), len(recipe.valid)) == (57, 3)
    assert not set(recipe.lines) & set(recipe.valid)
    assert recipe.valid == other.valid


def test_audio_is_read_when_needed_and_only_so_much_is_kept(tmp_path, monkeypatch, caplog):
    paths = [write_audio(tmp_path / f"{number}.wav", say(["low"])) for number in range(3)]
    rows = [{"audio_filepath": path.name, "text": "low"} for path in paths]
    lines = recipe_for(write_manifest(tmp_path / "a.jsonl", rows)).lines
    monkeypatch.setattr(samples, "CACHE_BYTES", say(["low"]).nbytes)
    reader = samples.SampleReader()
    assert [len(each) for each in reader.read(lines)] == [7200] * 3
    for path in paths:
        path.unlink()
    with caplog.at_level(logging.WARNING):
        assert [len(each) for each in reader.read(lines)] == [7200, 0, 0]
    assert "line 3 is left out" in caplog.text
