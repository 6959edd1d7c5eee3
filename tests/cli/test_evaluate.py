import json

import pytest
from media import warble, write_audio
from tiny_models import save_tiny_model

import synthformer
from synthformer.cli import main


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"), "tdt")


def evaluate(model, manifest, *options):
    return main(
        ["evaluate", str(manifest), "--model", str(model), "--precision", "float32", *options]
    )


@pytest.fixture
def manifest(model, tmp_path):
    """One row that the model gets right, and one with two words more than it hears."""
    path = write_audio(tmp_path / "a.wav", warble(4))
    recognizer = synthformer.load(model, precision="float32")
    heard = [recognizer.transcribe(synthformer.Clip(path, offset, 2)).text for offset in (0, 2)]
    rows = f"a.wav,0,2,de,{heard[0]}\na.wav,2,2,de,{heard[1]} zwölf äpfel\n"
    (tmp_path / "data.csv").write_text("path,offset,duration,language,text\n" + rows, "utf-8")
    return tmp_path / "data.csv", len(" ".join(heard).split()) + 2


def test_json_gives_the_rates_and_their_parts(model, manifest, capsys):
    path, words = manifest
    assert evaluate(model, path, "--json") == 0
    record = json.loads(capsys.readouterr().out)
    assert record["wer"] == record["wer_by_language"]["de"] == 2 / words
    assert [record[key] for key in ("substitutions", "deletions", "insertions")] == [0, 2, 0]
    assert (record["utterances"], record["audio_seconds"]) == (2, 4)
    assert [each["row"] for each in record["worst"]] == [f"{path}, line 3"]


def test_bad_rows_are_named_and_counted_and_the_rest_are_scored(model, manifest, capsys):
    path, words = manifest
    with path.open("a") as file:
        file.write("gone.wav,,,,x\ndata.csv,,,,x\n")
    assert evaluate(model, path) == 1
    output, errors = capsys.readouterr()
    assert [line.split(": ")[1] for line in errors.splitlines()] == [
        f"{path}, line {n}" for n in (4, 5)
    ]
    assert f"WER    {2 / words:.2%} of {words} words" in output
    assert "2 utterances (2 more left out)" in output
