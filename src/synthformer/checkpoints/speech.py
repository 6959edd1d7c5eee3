"""Open and save speech models, ours and published ones alike."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from synthformer.checkpoints import folder as model_folder
from synthformer.checkpoints import parakeet
from synthformer.checkpoints.hub import fetch
from synthformer.checkpoints.skeleton import without_weights
from synthformer.errors import ModelError
from synthformer.models.config import SpeechConfig
from synthformer.models.speech import SpeechModel
from synthformer.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class SpeechCheckpoint:
    """A model on disk, whose weights are not read until they are needed."""

    folder: Path
    config: SpeechConfig
    tokenizer: Tokenizer
    is_parakeet: bool

    @classmethod
    def open(cls, model: str | PathLike[str]) -> "SpeechCheckpoint":
        # The config comes alone first, so that another architecture is refused before gigabytes.
        folder = fetch(model, (model_folder.CONFIG,))
        settings = model_folder.read_settings(folder)
        if is_parakeet := "model_type" in settings:
            with model_folder.reading(folder / model_folder.CONFIG):
                config = parakeet.convert_config(settings, str(model))
        else:
            config = model_folder.read_config(folder, "speech", SpeechConfig)
        folder = fetch(model)
        tokenizer = model_folder.read_tokenizer(folder)
        if len(tokenizer.pieces) < config.vocabulary_size:
            raise ModelError(
                f"{folder / model_folder.TOKENIZER} has {len(tokenizer.pieces)} pieces,"
                f" but the model needs {config.vocabulary_size}."
            )
        return cls(folder, config, tokenizer, is_parakeet)

    def skeleton(self) -> SpeechModel:
        """The model with shapes but no weights."""
        with model_folder.reading(self.folder / model_folder.CONFIG), without_weights():
            return SpeechModel(self.config).eval()

    def load(self) -> SpeechModel:
        model = self.skeleton()
        weights = model_folder.read_weights(self.folder)
        if self.is_parakeet:
            settings = model_folder.read_settings(self.folder)
            with model_folder.reading(self.folder / model_folder.WEIGHTS):
                weights = parakeet.convert_weights(weights, settings, model)
        model_folder.assign_weights(model, weights, self.folder)
        return model


def load_speech_model(model: str | PathLike[str]) -> tuple[SpeechModel, Tokenizer]:
    """A trainable float32 model in eval mode, by Hugging Face name or from a folder."""
    checkpoint = SpeechCheckpoint.open(model)
    return checkpoint.load(), checkpoint.tokenizer


def save_speech_model(folder: Path, model: SpeechModel, tokenizer: Tokenizer) -> None:
    model_folder.write_folder(folder, "speech", model.config, model.state_dict(), tokenizer)
