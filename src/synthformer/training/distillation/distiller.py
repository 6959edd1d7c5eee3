"""The steps of a distillation, each within its share of the time: read, rank, replace, compare."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from synthformer.audio.clip import Clip
from synthformer.errors import DataError
from synthformer.models.config import SpeechConfig
from synthformer.models.speech import SpeechModel
from synthformer.nn import MixingBranch
from synthformer.text.tokenizer import Tokenizer
from synthformer.training.distillation.imitation import Imitation
from synthformer.training.distillation.packs import read_packs
from synthformer.training.distillation.refit import refit_output
from synthformer.training.distillation.snapshot import Snapshot
from synthformer.training.distillation.sweep import Activations, Sweep
from synthformer.training.loop import EXIT_SECONDS, fit
from synthformer.training.progress import OnProgress
from synthformer.training.run import Run
from synthformer.training.settings import Optimization

logger = logging.getLogger(__name__)

SNAPSHOT = "sweep.safetensors"
MOST_ACTIVATION_BYTES = 2**30  # 5.8 hours, for Parakeet
MOST_PACKS = 512  # the same hours, for a narrow model
FEW_MINUTES = 10
SWEEP_SHARE = 0.4  # of the time, for carrying audio through the encoder; the rest fits mixers
MOST_SWEEP_SHARE = 0.7  # past this, the machine has slowed down, and audio is dropped
RANKING_SHARE = 0.15
REPLACING_COST = 1.8  # how much longer a block takes with two mixers and a refit
SAVED_BYTES_A_SECOND = 150e6  # a slow disk's
LEARNING_RATE, WARMUP, EPOCHS = 3.5e-3, 0.05, 6
RANKING_PACKS, RANKING_STEPS = 16, 64


@dataclass
class Distiller:
    run: Run
    sweep: Sweep
    teacher: SpeechModel  # in floats
    tokenizer: Tokenizer
    config: SpeechConfig  # with the shape of the new mixers
    on_progress: OnProgress | None

    def read(self, clips: Sequence[Clip], replaced: int) -> Snapshot:
        """Where a killed run had come to, or else as much audio as the time allows."""
        path = self.run.workspace / SNAPSHOT
        if path.exists():
            snapshot = Snapshot.load(path, self.config, self.run.device)
            logger.info("Distillation resumes at layer %d.", snapshot.layer)
            return snapshot
        seed, subsampling = self.run.settings.seed, self.config.subsampling
        source = read_packs(clips, self.teacher.features, subsampling, seed)
        packs = list(self._affordable(map(self.sweep.enter, source), replaced))
        if all(pack.held_out for pack in packs):
            raise DataError(
                "There is too little audio: it takes two utterances at the very least, "
                "one to fit on and one to set aside."
            )
        minutes = self.minutes(packs, held_out=False)
        logger.info("Fitting on %.1f minutes of audio, at varied speeds.", minutes)
        if minutes < FEW_MINUTES:
            logger.warning("That is too little for a good student: give it more audio or time.")
        self.run.remember(teacher_words=self.sweep.transcribe(0, packs, self.tokenizer))
        return Snapshot(packs)

    def rank(self, packs: Sequence[Activations], candidates: Sequence[int]) -> list[int]:
        """Easiest first, by the error of a brief fit on the teacher's own inputs."""
        if (ranking := self.run.recall("ranking")) is not None:
            return ranking
        count = max(1, min(RANKING_PACKS, self.run.recall("packs") // 8))
        sample = [pack.clone() for pack in _first(packs, count, held_out=count // 2 + 1)]
        end = self.run.seconds + RANKING_SHARE * self._seconds_left()
        errors: dict[int, float] = {}
        overrun = 0.0  # what follows a trial's last step; the top layers must not pay for it all
        for layer in range(max(candidates) + 1):
            if layer not in candidates:
                self.sweep.pass_blocks(range(layer, layer + 1), sample)
                continue
            seconds = (end - self.run.seconds) / (len(candidates) - len(errors))
            deadline = self.run.seconds + seconds - overrun
            self.sweep.reach_mixer(layer, sample)
            _, errors[layer] = self._imitate("trial", layer, sample, RANKING_STEPS, deadline)
            self.sweep.leave_block(layer, sample, None)
            overrun = max(self.run.seconds - deadline, 0.0)
        ranking = sorted(errors, key=errors.__getitem__)
        logger.info("The layers, easiest first: %s.", ", ".join(map(str, ranking)))
        self.run.remember(ranking=ranking)
        return ranking

    def replace(self, snapshot: Snapshot, layers: Sequence[int]) -> None:
        """From the bottom up, so that each mixer is fitted on the student's own inputs."""
        due = self.run.next_checkpoint()
        for layer in [layer for layer in layers if layer >= snapshot.layer]:
            still_to_fit = len(layers) - len(snapshot.branches)
            blocks = layers[-1] + 1 - snapshot.layer + (REPLACING_COST - 1) * still_to_fit
            seconds = self._seconds_to_fit(snapshot, blocks) / still_to_fit
            snapshot.branches[layer] = self._replace_layer(snapshot, layer, seconds)
            snapshot.layer = layer + 1
            if self.run.seconds >= due and still_to_fit > 1:
                began = self.run.seconds
                snapshot.save(self.run.workspace / SNAPSHOT)
                due = self.run.next_checkpoint(self.run.seconds - began)

    def minutes(self, packs: Sequence[Activations], held_out: bool) -> float:
        frames = sum(pack.frames.shape[1] for pack in packs if pack.held_out == held_out)
        return frames * self.teacher.frame_seconds / 60

    def _affordable(self, packs: Iterator[Activations], replaced: int) -> Iterator[Activations]:
        """The first packs: as many as the time allows, or as the run took before it was killed."""
        wanted, count = self.run.recall("packs"), 0
        for pack in packs:
            yield pack
            if not pack.held_out:
                count, wanted = count + 1, wanted or self._affordable_count(pack, replaced)
                if count == wanted:
                    break
        if count:
            self.run.remember(packs=count)

    def _affordable_count(self, pack: Activations, replaced: int) -> int:
        """The number of packs that the sweep can carry in its share of the time."""
        layers = len(self.sweep.blocks)
        copies = [pack.clone() for _ in range(self.sweep.backend.workers)]
        self.sweep.pass_blocks(range(layers), copies)  # A first pass loads or compiles kernels.
        began = time.monotonic()
        self.sweep.pass_blocks(range(layers), copies)
        block_seconds = (time.monotonic() - began) / (layers * len(copies))
        self.run.remember(block_seconds=block_seconds)
        pack_seconds = block_seconds * (layers + (REPLACING_COST - 1) * replaced)
        by_time = SWEEP_SHARE * self._seconds_left() / pack_seconds
        return int(max(1, min(by_time, MOST_PACKS, MOST_ACTIVATION_BYTES / pack.frames.nbytes)))

    def _seconds_to_fit(self, snapshot: Snapshot, blocks: float) -> float:
        """The time that `blocks` more of the sweep leave. If it is short, packs are dropped."""
        left, pack_seconds = self._seconds_left(), blocks * self.run.recall("block_seconds")
        count = sum(not pack.held_out for pack in snapshot.packs)
        if count * pack_seconds > MOST_SWEEP_SHARE * left:
            count = max(1, int(SWEEP_SHARE * left / pack_seconds))
            snapshot.packs = _first(snapshot.packs, count, held_out=len(snapshot.packs))
        return left - count * pack_seconds

    def _replace_layer(self, snapshot: Snapshot, layer: int, seconds: float) -> MixingBranch:
        packs, began = snapshot.packs, self.run.seconds
        self.sweep.pass_blocks(range(snapshot.layer, layer), packs)
        self.sweep.reach_mixer(layer, packs)
        fitting_began, steps = self.run.seconds, EPOCHS * self.run.recall("packs")
        task, _ = self._imitate("layer", layer, packs, steps, fitting_began + seconds)
        fitting = self.run.seconds - fitting_began
        refit_output(task.mixer, map(task.lesson, task.packs), self.run.autocast())
        self.sweep.leave_block(layer, packs, task.model.eval())
        # The machine may have become busier or freer since the last measurement.
        work = len(task.packs) * (layer - snapshot.layer + REPLACING_COST)
        measured = (self.run.seconds - began - fitting) / work
        self.run.remember(block_seconds=(self.run.recall("block_seconds") + measured) / 2)
        return task.model

    def _imitate(
        self, kind: str, layer: int, packs: Sequence[Activations], steps: int, deadline: float
    ) -> tuple[Imitation, float]:
        """Fit a new branch in the one training loop. Returns it with its held-out error."""
        settings = self.run.settings
        attention = self.teacher.get_submodule(f"encoder.blocks.{layer}.mixing")
        assert isinstance(attention, MixingBranch)
        task = Imitation(attention, self.config, packs, settings.seed)
        until = deadline / 60 / settings.max_minutes if settings.max_minutes else 1
        optimization = Optimization(steps, LEARNING_RATE, WARMUP, validations=1)
        stage = f"{kind}-{layer}"
        summary = fit(self.run, task, optimization, self.on_progress, stage=stage, until=until)
        return task, summary.scores["error"]

    def _seconds_left(self) -> float:
        """Before the student must be written."""
        size = sum(weight.nbytes for weight in self.teacher.parameters())
        return self.run.seconds_left() - size / SAVED_BYTES_A_SECOND - EXIT_SECONDS


def _first(packs: Sequence[Activations], count: int, held_out: int) -> list[Activations]:
    """The first `count` packs to fit on, and the first `held_out` of the others."""
    fitted = [pack for pack in packs if not pack.held_out]
    return fitted[:count] + [pack for pack in packs if pack.held_out][:held_out]
