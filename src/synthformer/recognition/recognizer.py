"""A loaded model, and the calls that transcribe with it."""

import weakref
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from os import PathLike
from typing import Literal, TypedDict, Unpack

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.pieces import Cutter
from synthformer.audio.reading import Audio
from synthformer.backends.backend import Backend
from synthformer.decoding.search import Search
from synthformer.errors import AudioError, OptionError
from synthformer.recognition.engine import Engine
from synthformer.recognition.pipeline import OnWords, Progress, transcribe_in_order
from synthformer.recognition.recovery import recognise, recognise_once
from synthformer.recognition.searches import build_search
from synthformer.recognition.streaming.cached_state import CachedState
from synthformer.recognition.streaming.causal_cuts import CausalCutter
from synthformer.recognition.streaming.sliding_buffer import SlidingBuffer
from synthformer.recognition.streaming.stream import Stream
from synthformer.recognition.tasks import Caller, Decode, Job, Result
from synthformer.recognition.words import words_of
from synthformer.text.tokenizer import Tokenizer
from synthformer.transcript import Transcript

# Enough queued packs a worker that none waits for the reader, even behind one slow piece.
_PACKS_AHEAD = 4


class Options(TypedDict, total=False):
    """The keyword arguments of `Recognizer.transcribe_each`."""

    sample_rate: float | None
    channels: Literal["mix", "split"]
    language: str | None
    hotwords: Iterable[str]
    beam: int
    lm: str | PathLike[str] | None
    progress: Progress | None
    on_words: OnWords | None


class Recognizer:
    """Get one from `synthformer.load`. Threads may share it: their work is packed together."""

    def __init__(self, backend: Backend, tokenizer: Tokenizer) -> None:
        self.backend = backend
        self.tokenizer = tokenizer
        self._to_words = partial(
            words_of, tokenizer=tokenizer, frame_seconds=backend.model.frame_seconds
        )
        self._engine = Engine(backend)
        weakref.finalize(self, self._engine.close)

    def transcribe(self, audio: Audio, **options: Unpack[Options]) -> Transcript:
        """`audio` is a path, a binary file, a `Clip`, or samples with `sample_rate=`."""
        return self.transcribe_many([audio], **options)[0]

    def transcribe_many(
        self, audios: Iterable[Audio], **options: Unpack[Options]
    ) -> list[Transcript]:
        """Transcripts in order. The first unreadable input raises `AudioError`."""
        transcripts = []
        with closing(self.transcribe_each(audios, **options)) as results:
            for result in results:
                if isinstance(result, AudioError):
                    raise result
                transcripts.append(result)
        return transcripts

    def transcribe_each(
        self,
        audios: Iterable[Audio],
        *,
        sample_rate: float | None = None,
        channels: Literal["mix", "split"] = "mix",
        language: str | None = None,
        hotwords: Iterable[str] = (),
        beam: int = 1,
        lm: str | PathLike[str] | None = None,
        progress: Progress | None = None,
        on_words: OnWords | None = None,
    ) -> Generator[Transcript | AudioError, None, None]:
        """Each input's transcript, or its error, in order and as soon as it is ready.

        `progress` is called with each newly finished number of seconds, and `on_words` with each
        newly finished stretch of words. Closing the iterator stops the work.
        """
        if isinstance(audios, str | bytes | PathLike):
            raise OptionError(f"audios={audios!r} is one recording: put it in a list.")
        if channels not in ("mix", "split"):
            raise OptionError(f"channels={channels!r} is neither 'mix' nor 'split'.")
        search = build_search(self.backend, self.tokenizer, language, hotwords, beam, lm)
        caller = Caller()
        # A causal model gives a recording the words of its stream, which cannot go back to retry.
        is_causal = self.backend.model.config.causal
        job = recognise_once if is_causal else recognise
        return transcribe_in_order(
            audios,
            sample_rate,
            channels == "split",
            CausalCutter if is_causal else Cutter,
            lambda piece: self._engine.submit(job(piece, self._to_words), search, caller),
            _PACKS_AHEAD * self.backend.workers * self._engine.pack_samples,
            progress,
            on_words,
        )

    def stream(
        self,
        sample_rate: float = SAMPLE_RATE,
        *,
        language: str | None = None,
        hotwords: Iterable[str] = (),
        provisional: bool = True,
    ) -> Stream:
        """Transcribe live audio. With `provisional=False`, only final words are worked out."""
        search = build_search(self.backend, self.tokenizer, language, hotwords)
        submit, to_words = self._submit, self._to_words
        if self.backend.model.config.causal:
            cache = CachedState(self.backend, search, to_words, submit)
            return Stream(cache, sample_rate, provisional)
        caller = Caller()
        buffer = SlidingBuffer(
            lambda piece: submit(recognise(piece, to_words), search, caller),
            lambda piece: submit(recognise_once(piece, to_words), search),
        )
        return Stream(buffer, sample_rate, provisional)

    def _submit(
        self, job: Job[Result], search: Search | Decode, caller: Caller | None = None
    ) -> Future[Result]:
        """A stream that holds this method keeps the recognizer, and so its engine, alive."""
        return self._engine.submit(job, search, caller)
