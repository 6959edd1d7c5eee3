"""Causal models: cut utterances as they pass, and compute each of their frames once.

A recording is cut by the same rule, which is why it gives the same words as its stream.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from synthformer.audio.activity import STEP, STEPS_A_SECOND, Activity
from synthformer.audio.features import FFT_SIZE, HOP, log_mel, normalise_causally
from synthformer.audio.pieces import SILENCE_KEPT, Piece
from synthformer.audio.samples import Samples
from synthformer.backends.backend import Backend
from synthformer.decoding.carry import Carry
from synthformer.decoding.search import Search
from synthformer.decoding.token import Token
from synthformer.nn import StreamState
from synthformer.recognition.engine import Decode, Job
from synthformer.recognition.stream_gate import Gate, Tick
from synthformer.recognition.stretch import ToWords
from synthformer.recognition.words import in_order
from synthformer.transcript import Word

# (seconds, steps): the longer an utterance, the shorter the pause that ends it. Its state goes
# with it, so that memory is bounded and the model never runs far past the lengths that it learned.
_ENDING_PAUSES = ((10, SILENCE_KEPT), (20, 3), (30, 0))
_FEATURE_REACH = math.ceil(FFT_SIZE / 2 / HOP)  # in hops, on each side

Submit = Callable[[Job[list[Token]], Decode], Future[list[Token]]]


class _Utterance:
    def __init__(self) -> None:
        self.samples = np.zeros(0, np.float32)
        self.origin = 0
        self.has_sound = self.has_ended = False

    def add(self, tick: Tick) -> None:
        if not len(self.samples):
            self.origin = tick.origin
        self.samples = np.concatenate([self.samples, tick.samples])
        self.has_sound = tick.now - tick.quiet > self.origin and len(self.samples) >= STEP
        seconds = len(self.samples) / STEP / STEPS_A_SECOND
        self.has_ended = tick.ends or any(
            seconds >= least and tick.quiet >= pause for least, pause in _ENDING_PAUSES
        )

    def timed(self, words: list[Word]) -> list[Word]:
        """Words in the utterance, to words in the stream."""
        start = self.origin / STEPS_A_SECOND
        end = start + math.ceil(len(self.samples) / STEP) / STEPS_A_SECOND
        moved = [replace(w, start=start + w.start, end=min(start + w.end, end)) for w in words]
        return in_order(moved, math.ceil(end))

    def as_piece(self) -> Piece:
        activity = Activity.of(self.samples)
        return Piece(self.samples, activity, self.origin + np.arange(len(activity.level)))


class CausalCutter:
    """Stands in for `Cutter`, and cuts where a stream would."""

    def __init__(self) -> None:
        self._gate = Gate()
        self._utterance = _Utterance()

    def feed(self, samples: Samples) -> list[Piece]:
        return self._cut(self._gate.feed(samples))

    def finish(self) -> list[Piece]:
        return self._cut(self._gate.finish())

    def _cut(self, ticks: Iterable[Tick]) -> list[Piece]:
        pieces = []
        for tick in ticks:
            self._utterance.add(tick)
            if self._utterance.has_ended:
                if self._utterance.has_sound:
                    pieces.append(self._utterance.as_piece())
                self._utterance = _Utterance()
        return pieces


class CachedState:
    """A word is final as soon as the search has settled on the start of the next."""

    def __init__(self, backend: Backend, search: Search, to_words: ToWords, submit: Submit) -> None:
        self._backend, self._search = backend, search
        self._to_words, self._submit = to_words, submit
        self._begin()

    def hear(self, ticks: Iterable[Tick]) -> Iterator[Word]:
        for tick in ticks:
            self._utterance.add(tick)
            if self._utterance.has_ended:
                yield from self._catch_up()
                self._begin()
        if len(self._utterance.samples) > self._decoded_length:
            yield from self._catch_up()

    def guess(self) -> list[Word]:
        return self._words[self._final_count :]

    def _begin(self) -> None:
        self._utterance = _Utterance()
        self._decoder = _ResumingDecoder(self._backend, self._search)
        self._words: list[Word] = []
        self._decoded_length = self._final_count = 0

    def _catch_up(self) -> list[Word]:
        utterance, decoder = self._utterance, self._decoder
        if not utterance.has_sound:
            return []
        decode = partial(decoder.decode, is_last=utterance.has_ended, length=len(utterance.samples))
        tokens = self._submit(_ask(utterance.samples[decoder.first_hop * HOP :]), decode).result()
        self._decoded_length = len(utterance.samples)
        self._words = utterance.timed(self._to_words(tokens))
        settled = len(self._to_words(tokens[: decoder.carry.settled])) - 1
        given = self._final_count
        self._final_count = len(self._words) if utterance.has_ended else max(settled, given)
        return self._words[given : self._final_count]


def _ask(samples: Samples) -> Job[list[Token]]:
    return (yield samples)


class _ResumingDecoder:
    """What the features, the encoder and the search remember of one utterance."""

    def __init__(self, backend: Backend, search: Search) -> None:
        self._backend, self._search = backend, search
        self._mels = torch.zeros(0, backend.model.config.mel_bins, device=backend.device)
        self._state, self.carry = StreamState(), Carry()

    @property
    def first_hop(self) -> int:
        """The first that the features still to come can see."""
        return max(len(self._mels) - _FEATURE_REACH, 0)

    def decode(self, samples: Samples, is_last: bool, length: int) -> list[Token]:
        """All the tokens so far, given the latest `samples` of the `length` that there are."""
        model, done, ready = self._backend.model, len(self._mels), length // HOP
        if not is_last:
            ready -= _FEATURE_REACH
            ready -= ready % model.config.subsampling
        if ready > done:
            first = (length - len(samples)) // HOP
            mels = log_mel(self._mels.new_tensor(samples), model.config.mel_bins)
            self._mels = torch.cat([self._mels, mels[done - first : ready - first]])
            features = normalise_causally(self._mels)[done:].to(self._backend.dtype)
            frames, layout = model([features], self._state)
            self._search.run(model.head, frames[0], layout.lengths, [self.carry])
        return self.carry.tokens
