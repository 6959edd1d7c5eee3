"""Go on training a trained model without undoing what it knows."""

import json
import logging
import random
from dataclasses import replace

from torch import nn

from synthformer.checkpoints.skeleton import without_weights
from synthformer.checkpoints.speech import SpeechCheckpoint
from synthformer.files import atomic_write
from synthformer.models.speech import SpeechModel, build_head
from synthformer.training.run import Run
from synthformer.training.speech.recipe import Recipe
from synthformer.training.speech.style import Spelling, is_plain, restyle
from synthformer.training.speech.task import SpeechBatch, SpeechTask
from synthformer.training.task import Loss

logger = logging.getLogger(__name__)

NEW_HEAD_RATE = 50.0  # times the rate of the layers that are trained already
# Of the time budget, at most. Training on a line takes over three times as long as transcribing
# it, so training would never have reached the lines that this leaves out.
RESTYLING_SHARE = 0.25


class FineTuningTask(SpeechTask):
    def __init__(self, run: Run, recipe: Recipe, base: SpeechCheckpoint) -> None:
        super().__init__(run, recipe, _inherit(base, recipe))
        options, model = recipe.settings.fine_tuning, self.model
        self._kept_in_eval: list[nn.Module] = []
        if options.freeze_layers:
            self._kept_in_eval += [
                model.subsampling,
                *model.encoder.blocks[: options.freeze_layers],
            ]
        for module in self._kept_in_eval:
            module.requires_grad_(False)
        # BatchNorm keeps its statistics: a few small batches would overwrite them with noise.
        self._kept_in_eval += [
            module for module in model.modules() if hasattr(module, "running_mean")
        ]
        if options.keep_punctuation and Spelling(base.tokenizer).punctuates:
            self._keep_punctuation()

    def learning_rate_scale(self, parameter_name: str) -> float:
        is_new = self.recipe.has_new_head and parameter_name.startswith("head.")
        return NEW_HEAD_RATE if is_new else 1.0

    def loss(self, batch: SpeechBatch) -> Loss:
        for module in self._kept_in_eval:
            module.eval()
        return super().loss(batch)

    def _keep_punctuation(self) -> None:
        """Give plain transcripts the capitals and punctuation that the untouched model hears."""
        plain = [index for index, line in enumerate(self.lines) if is_plain(line.text)]
        if not plain:
            return
        if self.recipe.has_new_head:
            if 2 * len(plain) > len(self.lines):
                logger.warning("The transcripts are plain, so the new head will not punctuate.")
            return
        if self.run.recall("restyled_shares") is None:
            logger.info("Adding the model's capitals and punctuation to %d lines.", len(plain))
            self._restyle_share(plain)
            self.run.processes.wait()
            self.run.remember(restyled_shares=self.run.processes.count)
        texts = dict.fromkeys(plain, "")
        for rank in range(self.run.recall("restyled_shares")):
            texts |= dict(json.loads((self.run.workspace / f"restyled-{rank}.json").read_bytes()))
        lines = [replace(line, text=texts.get(i, line.text)) for i, line in enumerate(self.lines)]
        self.train_on([line for line in lines if line.text])
        if len(self.lines) < len(lines):
            logger.info("The time budget reaches %d of %d lines.", len(self.lines), len(lines))

    def _restyle_share(self, plain: list[int]) -> None:
        run, spelling, texts = self.run, Spelling(self.tokenizer), []
        order = random.Random(run.settings.seed).sample(plain, len(plain))
        mine = order[run.processes.rank :: run.processes.count]
        stop_at = (1 - RESTYLING_SHARE) * run.seconds_left()
        self.model.to(run.device).eval()
        for index, heard in zip(mine, self.transcribe([self.lines[i] for i in mine]), strict=True):
            texts.append((index, spelling.fit(restyle(self.lines[index].text, heard))))
            if run.seconds_left() < stop_at:
                break
        run.workspace.mkdir(parents=True, exist_ok=True)
        with atomic_write(run.workspace / f"restyled-{run.processes.rank}.json") as draft:
            draft.write_text(json.dumps(texts), encoding="utf-8")


def _inherit(base: SpeechCheckpoint, recipe: Recipe) -> SpeechModel:
    with without_weights():
        model = SpeechModel(recipe.config)
    weights = base.load().state_dict()
    if recipe.has_new_head:
        weights = {name: tensor for name, tensor in weights.items() if not name.startswith("head.")}
        weights |= build_head(recipe.config).state_dict(prefix="head.")
    model.load_state_dict(weights, assign=True)
    return model
