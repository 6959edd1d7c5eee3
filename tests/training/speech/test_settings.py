import tomllib
from pathlib import Path

import pytest
import torch

from synthformer import OptionError
from synthformer.models.speech import SpeechModel
from synthformer.training.speech.recipe import settle
from synthformer.training.speech.settings import PRESETS


@pytest.mark.parametrize(("preset", "millions"), [("s", 10.3), ("m", 30.7), ("l", 118.8)])
def test_presets_have_the_parameter_counts_of_the_paper(preset, millions):
    with torch.device("meta"):
        model = SpeechModel(PRESETS[preset].model.config(1024))
    assert sum(p.numel() for p in model.parameters()) / 1e6 == pytest.approx(millions, rel=0.07)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_options_override_the_file_which_overrides_the_preset(tmp_path, encoding):
    lines = ["[model]", "head = 'tdt'", "layers = 2", "[optimization]", "betas = [0, 0.5]"]
    (path := tmp_path / "a.toml").write_text("\n".join(lines), encoding, newline="\r\n")
    settings = settle("tiny", None, path, {"model": {"head": "rnnt", "layers": None}})
    assert (settings.model.head, settings.model.layers, settings.model.dim) == ("rnnt", 2, 96)
    assert settings.optimization.betas == (0.0, 0.5)


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[optimization]\nlearning_rat = 1", "no key learning_rat. Did you mean learning_rate?"),
        ("learning_rate = 1", r"learning_rate belongs under \[optimization\]"),
        ("[modle]\ndim = 1", "modle is no setting"),
        ("model = 3", "model is a table"),
        ("[model]\ndim = '96'", "model.dim='96' must be a whole number"),
        ("[model]\nlayers = true", "must be a whole number"),
        ("[model]\nlayers = 0", "layers=0 must be"),
        ("[model]\ndim = 97", "dim=97 is not divisible by heads=4"),
        ("[model]\nmixer = 'dense'", "mixers that suit speech"),
        ("[model]\nhead = 'seq2seq'", "not one of ctc"),
        ("[model]\ndropout = nan", "dropout=nan"),
        ("[optimization]\nbetas = 0.9", "must be a list"),
        ("[augmentation]\ntime_masks = -1", "time_masks=-1"),
        ("[data]\nbatch_seconds = 0,5", "is not TOML.*line 2"),
    ],
)
def test_a_bad_setting_is_named_with_its_file(tmp_path, toml, message):
    (path := tmp_path / "a.toml").write_text(toml)
    with pytest.raises(OptionError, match=f"a.toml.*{message}"):
        settle("tiny", None, path, {})


def test_the_manual_lists_the_defaults():
    page = (Path(__file__).parents[3] / "docs" / "training.md").read_text(encoding="utf-8")
    tables = tomllib.loads(page.split("```toml")[1].split("```")[0])
    assert settle("tiny", None, tables, {}) == PRESETS["s"]
