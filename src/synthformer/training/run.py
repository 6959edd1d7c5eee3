"""One training command: its clock, its processes and its record."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from synthformer.errors import OptionError, SynthformerError
from synthformer.files import atomic_write
from synthformer.hardware import choose_device, has_fast_bfloat16
from synthformer.training.processes import Processes, join_processes
from synthformer.training.settings import RunSettings
from synthformer.training.workspace import RECORD, WORKSPACE, claim, holds_work, read_record

CHECKPOINT_SHARE = 0.05  # of the time, at most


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
        if self.device.type == "cpu":  # torch.manual_seed spends a millisecond on absent devices
            torch.default_generator.manual_seed(seed)
        else:
            torch.manual_seed(seed)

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
            stack.enter_context(claim(output))
        processes.wait()
        record = read_record(output)
        has_begun = processes.is_first and (holds_work(output) or bool(record["notes"]))
        if processes.from_first(has_begun) == [False]:
            # The last command left no work, perhaps for a mistake that this one corrects.
            record["settings"] = {}
        run = Run(output, settings, processes, record, started)
        budget = {"max_minutes": settings.max_minutes, "seed": settings.seed}
        run.require_unchanged("identity", {**identity, **budget})
        gpus = [run.device] if run.device.type == "cuda" else []
        stack.enter_context(torch.random.fork_rng(gpus))
        run.seed_torch(settings.seed)
        with _explaining_memory_errors(run.device):
            yield run


@contextmanager
def _explaining_memory_errors(device: torch.device) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not is_memory and "DefaultCPUAllocator" not in str(error):  # it has no error type
            raise
        raise SynthformerError(
            f"Memory ran out on {device}: make the batches or the model smaller."
        ) from error


def _differences(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for key in before | now:
        old, new = before.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new)
        elif old != new:
            yield f"{key} was {old!r}, now {new!r}"
