"""Open and save language models. They read bytes, so their folder holds no tokenizer."""

from os import PathLike
from pathlib import Path

from synthformer.checkpoints import folder as model_folder
from synthformer.checkpoints.hub import fetch
from synthformer.checkpoints.skeleton import without_weights
from synthformer.hardware import choose_device
from synthformer.models.language import LanguageConfig, LanguageModel


def load_language_model(model: str | PathLike[str], device: str = "cpu") -> LanguageModel:
    """A model in eval mode, from a folder or by Hugging Face name."""
    config = model_folder.read_config(
        fetch(model, (model_folder.CONFIG,)), "language", LanguageConfig
    )
    folder = fetch(model, (model_folder.CONFIG, model_folder.WEIGHTS))
    with model_folder.reading(folder / model_folder.CONFIG), without_weights():
        skeleton = LanguageModel(config)
    model_folder.assign_weights(skeleton, model_folder.read_weights(folder), folder)
    return skeleton.to(choose_device(device)).eval()


def save_language_model(folder: Path, model: LanguageModel) -> None:
    model_folder.write_folder(folder, "language", model.config, model.state_dict(), None)
