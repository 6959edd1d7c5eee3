"""How much the server takes on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields

from synthformer.errors import OptionError
from synthformer.serving.errors import ApiError


@dataclass(frozen=True)
class Limits:
    upload_mb: float = 2048
    hours: float = 12  # of one recording, or of one live session
    requests: int = 128  # being uploaded, waiting or running
    streams: int = 64
    stall_seconds: float = 60  # for an upload that sends nothing

    def __post_init__(self) -> None:
        for field in fields(self):
            if not (value := getattr(self, field.name)) > 0:
                raise OptionError(f"The limit {field.name}={value} must be above 0.")

    def check_upload(self, size: int) -> None:
        if size > self.upload_mb * 2**20:
            message = f"The upload is over this server's limit of {self.upload_mb:g} MB."
            raise ApiError(413, message, code="upload_too_large", param="file")

    def check_duration(self, seconds: float) -> None:
        if seconds > self.hours * 3600:
            message = f"The audio is longer than this server's limit of {self.hours:g} hours."
            raise ApiError(413, message, code="audio_too_long")


class Places:
    """Counts those being served, and turns away any past the limit. For the event loop only."""

    def __init__(self, count: int, holders: str) -> None:
        self._count, self._holders = count, holders
        self.taken = 0

    @contextmanager
    def take(self) -> Iterator[None]:
        if self.taken >= self._count:
            message = f"The server is at its limit of {self._count} {self._holders}. Try again."
            raise ApiError(429, message, code="rate_limit_exceeded", headers={"Retry-After": "1"})
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1
