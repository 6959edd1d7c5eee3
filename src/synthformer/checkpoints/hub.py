"""Find a model's folder: on disk, in the Hugging Face cache, or by downloading it."""

import re
from os import PathLike
from pathlib import Path

from synthformer.checkpoints.folder import CONFIG, TOKENIZER, WEIGHTS
from synthformer.errors import ModelError

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def fetch(
    model: str | PathLike[str], files: tuple[str, ...] = (CONFIG, TOKENIZER, WEIGHTS)
) -> Path:
    """The folder that holds `files`. A cached model never touches the network."""
    if Path(model).is_dir():
        return Path(model)
    if Path(model).is_file():
        raise ModelError(f"{model} is a file: give the folder that holds the model's {CONFIG}.")
    if not isinstance(model, str) or not _HUB_NAME.fullmatch(model):
        raise ModelError(
            f"{model} is neither a model folder nor a Hugging Face name (owner/model)."
        )

    # Imported here: it is slow, and a folder needs none of it.
    import huggingface_hub
    from huggingface_hub import errors

    try:
        cached = [huggingface_hub.try_to_load_from_cache(model, name) for name in files]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        paths = [huggingface_hub.hf_hub_download(model, name) for name in files]
    except errors.LocalEntryNotFoundError:
        raise ModelError(
            f"{model} is not a folder, is not cached, and could not be fetched from Hugging Face:"
            " check the name and the connection."
        ) from None
    except errors.EntryNotFoundError:
        raise ModelError(f"{model} does not publish all of {', '.join(files)}.") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise ModelError(f"{model} is neither a folder nor a public Hugging Face model.") from None
    except Exception as error:  # the HTTP library's errors share no base with the disk's
        cause = str(error).strip().split("\n")[0]
        raise ModelError(f"{model} could not be downloaded ({cause}).") from None
    return Path(paths[0]).parent
