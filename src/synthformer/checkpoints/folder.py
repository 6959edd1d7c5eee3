"""The model folder: `config.json`, `model.safetensors` and `tokenizer.json`."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor, nn

from synthformer.errors import ModelError
from synthformer.files import atomic_write
from synthformer.text.tokenizer import Tokenizer

FORMAT_VERSION = 1
CONFIG, WEIGHTS, TOKENIZER = "config.json", "model.safetensors", "tokenizer.json"

Config = TypeVar("Config")


def write_folder(
    folder: Path, kind: str, config: Any, weights: Mapping[str, Tensor], tokenizer: Tokenizer | None
) -> None:
    """Store a model whose `config` is a dataclass. `kind` is "speech" or "language"."""
    folder.mkdir(parents=True, exist_ok=True)
    with atomic_write(folder / WEIGHTS) as draft:
        tensors = {name: tensor.contiguous() for name, tensor in weights.items()}
        safetensors.torch.save_file(tensors, draft)
    if tokenizer is not None:
        with atomic_write(folder / TOKENIZER) as draft:
            draft.write_text(tokenizer.serialised, encoding="utf-8")
    # Last, so that a folder with a config is whole.
    with atomic_write(folder / CONFIG) as draft:
        settings = {"format_version": FORMAT_VERSION, "kind": kind, **asdict(config)}
        draft.write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")


def read_settings(folder: Path) -> dict[str, Any]:
    with reading(folder / CONFIG) as path:
        return dict(json.loads(path.read_bytes()))


def read_config(folder: Path, kind: str, config_class: type[Config]) -> Config:
    """The dataclass that `write_folder` stored, with its lists as tuples."""
    settings = read_settings(folder)
    version, stored_kind = settings.pop("format_version", None), settings.pop("kind", None)
    if not isinstance(version, int):
        raise ModelError(f"{folder} does not hold a Synthformer {kind} model.")
    if version > FORMAT_VERSION:
        raise ModelError(f"{folder} has format version {version}: upgrade Synthformer to open it.")
    if stored_kind != kind:
        raise ModelError(f"{folder} holds a {stored_kind} model, not a {kind} model.")
    with reading(folder / CONFIG):
        return config_class(**{k: tuple(v) if type(v) is list else v for k, v in settings.items()})


def read_weights(folder: Path) -> dict[str, Tensor]:
    with reading(folder / WEIGHTS) as path:
        weights = safetensors.torch.load_file(path)
        for name, tensor in weights.items():
            if tensor.is_floating_point():
                weights[name] = tensor.float()
                if not weights[name].sum().isfinite():
                    raise ValueError(f"{name} is not finite")
    return weights


def read_tokenizer(folder: Path) -> Tokenizer:
    with reading(folder / TOKENIZER) as path:
        return Tokenizer(path.read_text(encoding="utf-8-sig"))


def assign_weights(model: nn.Module, weights: Mapping[str, Tensor], folder: Path) -> None:
    """Fill a model, which may have been built on the meta device."""
    expected = model.state_dict()
    for name in sorted(expected.keys() | weights.keys()):
        if (
            name not in weights
            or name not in expected
            or weights[name].shape != expected[name].shape
        ):
            raise ModelError(f"{folder / WEIGHTS} does not match {CONFIG}: they differ on {name}.")
    model.load_state_dict(weights, assign=True)


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Turn any failure to make sense of a model's file into one line that names it."""
    try:
        yield path
    except FileNotFoundError:
        raise ModelError(f"{path.parent} is not a model folder: it has no {path.name}.") from None
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror or error}.") from None
    except (KeyError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise ModelError(f"{path} is damaged ({cause}). Fetch or copy it again.") from None
