"""Settle what a run trains on what, and refuse what cannot work, before anything is written."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from synthformer.checkpoints.folder import WEIGHTS
from synthformer.checkpoints.speech import SpeechCheckpoint
from synthformer.errors import OptionError
from synthformer.models.config import SpeechConfig
from synthformer.text.tokenizer import Tokenizer
from synthformer.text.vocabulary import train_tokenizer
from synthformer.training.digests import digest, file_digest
from synthformer.training.speech.corpus import Line, Screening, hold_out
from synthformer.training.speech.overrides import override, read_toml
from synthformer.training.speech.settings import (
    PRESETS,
    TDT_DURATIONS,
    FineTuning,
    SpeechSettings,
    fine_tuning_settings,
)

Tables = Mapping[str, Mapping[str, Any]]
_CHANGEABLE_IN_A_BASE = ("head", "dropout", "vocabulary_size")


@dataclass(frozen=True)
class Recipe:
    settings: SpeechSettings
    base: SpeechCheckpoint | None
    config: SpeechConfig
    tokenizer: Tokenizer
    lines: list[Line]
    valid: list[Line]

    @property
    def has_new_head(self) -> bool:
        return (
            self.base is None
            or self.settings.fine_tuning.new_vocabulary
            or self.config.head != self.base.config.head
        )

    @property
    def identity(self) -> dict[str, Any]:
        """What a command must repeat to resume a run."""
        return {
            "from": self.base and file_digest(self.base.folder / WEIGHTS),
            "model": asdict(self.config),
            "batch_seconds": self.settings.data.batch_seconds,
            "augmentation": asdict(self.settings.augmentation),
            "fine_tuning": asdict(self.settings.fine_tuning),
            "tokenizer": digest(self.tokenizer.pieces),
            "training data": _data_digest(self.lines),
            "validation data": _data_digest(self.valid),
        }


def _data_digest(lines: list[Line]) -> str:
    """Names without folders, so that the data may move."""
    return digest((ln.clip.path.name, ln.clip.offset, ln.seconds, ln.text) for ln in lines)


def settle(
    preset: str, base: SpeechCheckpoint | None, config: Path | Tables, options: Tables
) -> SpeechSettings:
    """The defaults, under the TOML file, under the options that were given."""
    if preset not in PRESETS:
        raise OptionError(f"preset={preset!r} is none of {', '.join(PRESETS)}.")
    settings = fine_tuning_settings(base.config) if base else PRESETS[preset]
    tables = read_toml(config) if isinstance(config, Path) else config
    try:
        settings = override(settings, tables)
    except OptionError as error:
        raise OptionError(f"{config if isinstance(config, Path) else 'config'}: {error}") from None
    given = {
        table: {key: value for key, value in values.items() if value is not None}
        for table, values in options.items()
    }
    settings = override(settings, given)
    if base is None:
        if settings.fine_tuning != FineTuning():
            raise OptionError("Frozen layers and a new vocabulary need a model to start --from.")
        return settings
    for key in (*tables.get("model", ()), *given["model"]):
        if key not in _CHANGEABLE_IN_A_BASE:
            raise OptionError(f"{key} cannot change when training starts --from a model.")
        if key == "vocabulary_size" and not settings.fine_tuning.new_vocabulary:
            raise OptionError("vocabulary_size needs --new-vocabulary.")
    if (frozen := settings.fine_tuning.freeze_layers) > (layers := len(base.config.mixers)):
        raise OptionError(f"freeze_layers={frozen}, but the model has {layers} layers.")
    return settings


def prepare(
    data: Path, valid: Path | None, base: SpeechCheckpoint | None, settings: SpeechSettings
) -> Recipe:
    screening = Screening(settings.data)
    lines = screening.read(data)
    held = screening.read(valid) if valid else None
    if base and not settings.fine_tuning.new_vocabulary:
        tokenizer, pieces = base.tokenizer, base.config.vocabulary_size
        # Capitals throughout are a corpus's convention, which the model should not take up.
        lines = [replace(ln, text=ln.text.lower()) if ln.text.isupper() else ln for ln in lines]
    else:
        tokenizer = train_tokenizer((line.text for line in lines), settings.model.vocabulary_size)
        pieces = len(tokenizer.pieces)
    config = _adapt(base.config, settings, pieces) if base else settings.model.config(pieces)
    lines = screening.spell(lines, tokenizer, config)
    screening.report()
    if held is None:
        lines, held = hold_out(lines)
    return Recipe(settings, base, config, tokenizer, lines, held)


def _adapt(base: SpeechConfig, settings: SpeechSettings, pieces: int) -> SpeechConfig:
    head = settings.model.head
    return replace(
        base,
        vocabulary_size=pieces,
        dropout=settings.model.dropout,
        head=head,
        durations=(base.durations or TDT_DURATIONS) if head == "tdt" else (),
    )
