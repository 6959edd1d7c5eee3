"""One training command: its output folder, its clock and its processes."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from synthformer.errors import OptionError
from synthformer.files import atomic_write
from synthformer.hardware import choose_device, has_fast_bfloat16
from synthformer.training.checkpoint import FORMAT_VERSION, check_version
from synthformer.training.processes import Processes, join_processes
from synthformer.training.settings import RunSettings

CHECKPOINT_SHARE = 0.05  # of the time, at most
WORKSPACE = "training"
RECORD = "run.json"
LOCK = "run.lock"
CURVES = "curves"
DRAFTS = (".*.partial", ".tmp??????")  # what a kill leaves of our writes, and of safetensors'


class Run:
    """Made by `open_run`. `workspace` holds checkpoints, curves and whatever a resumption needs."""

    def __init__(
        self,
        output: Path,
        settings: RunSettings,
        processes: Processes,
        record: dict[str, Any],
        started: float,
    ) -> None:
        self.output = output
        self.workspace = output / WORKSPACE
        self.settings = settings
        self.processes = processes
        self.device = processes.device
        self.uses_bfloat16 = settings.precision == "bfloat16" or (
            settings.precision == "auto" and has_fast_bfloat16(self.device)
        )
        self._record = record
        self._started = started - record["seconds"]

    @property
    def seconds(self) -> float:
        """Time spent so far. Of a killed command, only what reached a checkpoint counts."""
        return time.monotonic() - self._started

    def seconds_left(self, until: float = 1.0) -> float:
        """Time until this share of the budget is spent; infinite where there is no budget."""
        minutes = self.settings.max_minutes
        return float("inf") if minutes is None else 60 * minutes * until - self.seconds

    def next_checkpoint(self, saving_seconds: float = 0.0) -> float:
        """The value of `seconds` at which to save again, after a save that took this long."""
        pause = max(self.settings.checkpoint_seconds, saving_seconds / CHECKPOINT_SHARE)
        return self.seconds + pause

    def seed_torch(self, seed: int) -> None:
        """Only the generators in use: `torch.manual_seed` seeds all, and takes a millisecond."""
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.uses_bfloat16)

    def recall(self, key: str) -> Any:
        """What `remember` stored, in this command or a killed one, or None."""
        return self._record["notes"].get(key)

    def remember(self, **notes: Any) -> None:
        """Store JSON values for a resumption, with the time spent so far."""
        self._record["notes"].update(notes)
        self._record["seconds"] = self.seconds
        if self.processes.is_first:
            with atomic_write(self.workspace / RECORD) as draft:
                draft.write_text(json.dumps(self._record, indent=2), encoding="utf-8")

    def require_unchanged(self, key: str, values: Mapping[str, Any]) -> None:
        """Refuse to go on with other `values` than the run began with."""
        now, before = json.loads(json.dumps(values)), self._record["settings"].get(key)
        if before is None:
            self._record["settings"][key] = now
            self.remember()
        elif now != before:
            raise OptionError(
                f"{self.output} holds a run with other data or settings "
                f"({'; '.join(_differences(before, now))}). "
                "Repeat its command to resume it, or choose another output folder."
            )


@contextmanager
def open_run(
    output: str | Path,
    identity: Mapping[str, Any],
    settings: RunSettings,
    started: float | None = None,
) -> Iterator[Run]:
    """Claim `output` for a new run, or for the run that it holds. Torch is seeded inside.

    `identity` is JSON that names all that decides the result: the model's configuration and a
    digest of the data. `started` is the `time.monotonic()` at which the budget began.
    """
    started = time.monotonic() if started is None else started
    output = Path(output)
    with ExitStack() as stack:
        processes = stack.enter_context(join_processes(choose_device(settings.device)))
        if processes.is_first:
            stack.enter_context(_claim(output))
        processes.wait()
        record = _read_record(output / WORKSPACE / RECORD)
        holds_work = processes.is_first and _paths_besides(output, RECORD, CURVES)
        if processes.from_first(bool(holds_work or record["notes"])) == [False]:
            # The last command left no work, perhaps for a mistake that this one corrects.
            record["settings"] = {}
        run = Run(output, settings, processes, record, started)
        budget = {"max_minutes": settings.max_minutes, "seed": settings.seed}
        run.require_unchanged("identity", {**identity, **budget})
        gpus = [run.device] if run.device.type == "cuda" else []
        stack.enter_context(torch.random.fork_rng(gpus))
        run.seed_torch(settings.seed)
        yield run


@contextmanager
def _claim(output: Path) -> Iterator[None]:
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


def _paths_besides(output: Path, *names: str) -> list[Path]:
    """All but the workspace's lock, its drafts and these `names` in it."""
    workspace = output / WORKSPACE
    known = {workspace, *(workspace / name for name in (LOCK, *names)), *_drafts(workspace)}
    return [path for path in [*output.iterdir(), *workspace.glob("*")] if path not in known]


def _drafts(folder: Path) -> list[Path]:
    return [path for pattern in DRAFTS for path in folder.glob(pattern) if path.is_file()]


def _read_record(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {"format_version": FORMAT_VERSION, "seconds": 0.0, "settings": {}, "notes": {}}
    try:
        record = json.loads(path.read_bytes())
        version = record["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise OptionError(f"{path} is no record of a run. Choose another output folder.") from error
    check_version(path, version)
    return record


def _differences(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for key in before | now:
        old, new = before.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new)
        elif old != new:
            yield f"{key} was {old!r}, now {new!r}"
