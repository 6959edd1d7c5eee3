"""Stream a causal model, computing each of its frames once."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial

import torch

from synthformer.audio.features import FFT_SIZE, HOP, log_mel, normalise_causally
from synthformer.audio.samples import Samples
from synthformer.backends.backend import Backend
from synthformer.decoding.carry import Carry
from synthformer.decoding.search import Search
from synthformer.decoding.token import Token
from synthformer.nn import StreamState
from synthformer.recognition.streaming.causal_cuts import OpenUtterance
from synthformer.recognition.streaming.gate import Tick
from synthformer.recognition.stretch import ToWords
from synthformer.recognition.tasks import Decode, Job
from synthformer.transcript import Word

_FEATURE_REACH = math.ceil(FFT_SIZE / 2 / HOP)  # in hops, on each side

Submit = Callable[[Job[list[Token]], Decode], Future[list[Token]]]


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
        self._utterance = OpenUtterance()
        self._decoder = _ResumingDecoder(self._backend, self._search)
        self._words: list[Word] = []
        self._decoded_length = self._final_count = 0

    def _catch_up(self) -> list[Word]:
        utterance, decoder = self._utterance, self._decoder
        if not utterance.has_sound:
            return []
        decode = partial(decoder.decode, is_last=utterance.has_ended, length=len(utterance.samples))
        needed = utterance.samples[decoder.first_hop * HOP :]
        tokens = self._submit(_tokens_of(needed), decode).result()
        self._decoded_length = len(utterance.samples)
        self._words = utterance.timed(self._to_words(tokens))
        settled = len(self._to_words(tokens[: decoder.carry.settled])) - 1
        given = self._final_count
        self._final_count = len(self._words) if utterance.has_ended else max(settled, given)
        return self._words[given : self._final_count]


def _tokens_of(samples: Samples) -> Job[list[Token]]:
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
