"""What all requests share: the one model, the limits, and the threads that wait on it."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from synthformer.recognition.recognizer import Recognizer
from synthformer.serving.errors import ApiError
from synthformer.serving.limits import Limits, Places
from synthformer.serving.metrics import Metrics

Result = TypeVar("Result")

LISTED_ALIASES = (
    "gpt-transcribe",
    "gpt-live-transcribe",
    "gpt-4o-transcribe",
    "gpt-4o-mini-transcribe",
    "whisper-1",
)
# Dated snapshots too, so that a newer client needs no newer server.
_OPENAI_NAME = re.compile(r"whisper-1|gpt-[\w.-]*(transcribe|realtime)[\w.-]*")


class Service:
    def __init__(self, recognizer: Recognizer, model_name: str, limits: Limits) -> None:
        self.recognizer, self.model_name, self.limits = recognizer, model_name, limits
        self.requests = Places(limits.requests, "requests")
        self.streams = Places(limits.streams, "live streams")
        self.metrics = Metrics(self.requests, self.streams)
        self.stopping = asyncio.Event()
        # A thread for each place: only the engine's queue, which is fair, makes anyone wait.
        self._threads = ThreadPoolExecutor(limits.requests + limits.streams, "request")

    def in_thread(self, function: Callable[..., Result], *arguments: Any) -> asyncio.Future[Result]:
        return asyncio.wrap_future(self._threads.submit(function, *arguments))

    def check_model(self, name: str | None) -> None:
        """Every accepted name means the model that is loaded."""
        if name and name != self.model_name and not _OPENAI_NAME.fullmatch(name):
            raise ApiError(
                404,
                f"This server has only the model {self.model_name!r}, which also answers to "
                f"OpenAI's names, such as 'gpt-transcribe'. It has no {name[:100]!r}.",
                code="model_not_found",
                param="model",
            )
