"""A run's output folder, and the workspace in it that holds what a resumption needs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from synthformer.errors import OptionError
from synthformer.training.checkpoint import FORMAT_VERSION, check_version

WORKSPACE = "training"
RECORD = "run.json"
LOCK = "run.lock"
CURVES = "curves"
DRAFTS = (".*.partial", ".tmp??????")  # what a kill leaves of our writes, and of safetensors'


@contextmanager
def claim(output: Path) -> Iterator[None]:
    """Lock a folder that is new, empty or a run's, and clear what a kill left in it."""
    workspace = output / WORKSPACE
    lock = FileLock(workspace / LOCK, blocking=False)
    try:
        is_unclaimed = output.exists() and not (workspace / RECORD).is_file()
        if is_unclaimed and (foreign := _paths_besides(output)):
            raise OptionError(
                f"{output} already holds {foreign[0].relative_to(output)}, which is no part of a "
                "training run. Choose a new or empty output folder."
            )
        workspace.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise OptionError(f"{output} is in use by another training command.") from error
    except OSError as error:
        raise OptionError(f"{output} cannot be the output folder: {error.strerror}.") from error
    try:
        for draft in _drafts(output) + _drafts(workspace):
            draft.unlink()
        yield
    finally:
        lock.release()


def holds_work(output: Path) -> bool:
    return bool(_paths_besides(output, RECORD, CURVES))


def _paths_besides(output: Path, *names: str) -> list[Path]:
    """All but the workspace's lock, its drafts and these `names` in it."""
    workspace = output / WORKSPACE
    known = {workspace, *(workspace / name for name in (LOCK, *names)), *_drafts(workspace)}
    return [path for path in [*output.iterdir(), *workspace.glob("*")] if path not in known]


def _drafts(folder: Path) -> list[Path]:
    return [path for pattern in DRAFTS for path in folder.glob(pattern) if path.is_file()]


def read_record(output: Path) -> dict[str, Any]:
    path = output / WORKSPACE / RECORD
    if not path.exists():
        return {"format_version": FORMAT_VERSION, "seconds": 0.0, "settings": {}, "notes": {}}
    try:
        record = json.loads(path.read_bytes())
        version = record["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise OptionError(f"{path} is no record of a run. Choose another output folder.") from error
    check_version(path, version)
    return record
