"""Transcribe one upload in a thread, for as long as its client stays."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import IO

import av
from starlette.requests import ClientDisconnect, Request

from synthformer.audio.containers import open_track
from synthformer.serving.failures import api_error
from synthformer.serving.limits import Limits
from synthformer.serving.parameters import Parameters
from synthformer.serving.service import Service
from synthformer.transcript import Transcript, Word


class Job:
    def __init__(self, service: Service, file: IO[bytes], parameters: Parameters) -> None:
        self.parameters = parameters
        self._service, self._file = service, file
        self._loop = asyncio.get_running_loop()
        self._results: asyncio.Queue[list[Word] | Transcript | Exception] = asyncio.Queue()
        self._seconds = 0.0
        self._abandoned = False

    @asynccontextmanager
    async def running(self, request: Request) -> AsyncIterator["Job"]:
        """On leaving, the thread has let go of the file."""
        thread = self._service.in_thread(self._run)
        watcher = asyncio.create_task(self._watch(request))
        try:
            yield self
        finally:
            self._abandoned = True
            watcher.cancel()
            await thread

    async def next_result(self) -> list[Word] | Transcript:
        """New words, if they are being streamed, and in the end the transcript."""
        if isinstance(result := await self._results.get(), Exception):
            raise result
        return result

    async def _watch(self, request: Request) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        self._abandoned = True

    def _run(self) -> None:
        started = time.monotonic()
        try:
            _check_packets(self._file, self._service.limits)
            self._stop_if_abandoned()
            transcript = self._service.recognizer.transcribe(
                self._file,
                progress=self._on_progress,
                on_words=self._on_words,
                **self.parameters.recognizer_options(),
            )
        except ClientDisconnect:
            self._report(ClientDisconnect())
        except Exception as error:
            # Its traceback would hold the reader's samples until Python next collects cycles.
            self._report(api_error(error).with_traceback(None))
        else:
            self._service.metrics.seconds.observe(time.monotonic() - started)
            self._report(transcript)

    def _on_progress(self, seconds: float) -> None:
        self._seconds += seconds
        self._service.metrics.audio_seconds.inc(seconds)
        self._service.limits.check_duration(self._seconds)
        self._stop_if_abandoned()

    def _on_words(self, words: list[Word]) -> None:
        self._stop_if_abandoned()
        if words and self.parameters.stream:
            self._report(words)

    def _stop_if_abandoned(self) -> None:
        if self._abandoned:
            raise ClientDisconnect

    def _report(self, result: list[Word] | Transcript | Exception) -> None:
        self._loop.call_soon_threadsafe(self._results.put_nowait, result)


def _check_packets(file: IO[bytes], limits: Limits) -> None:
    """Refuse a recording that is too long without decoding it. Headers can be absent or wrong."""
    with open_track(file) as track, suppress(av.FFmpegError, OSError):  # damage is the reader's
        tick, ticks = float(track.stream.time_base or 0), 0
        for packet in track.container.demux(track.stream):
            ticks += packet.duration or 0
            limits.check_duration(ticks * tick)
