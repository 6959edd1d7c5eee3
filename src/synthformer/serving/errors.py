"""Refusals and faults, in the shape that OpenAI's clients expect."""

import logging
from collections.abc import Mapping
from typing import Any

from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from synthformer.errors import AudioError, SynthformerError

logger = logging.getLogger(__name__)

# What tells a client whether to retry is the status: 408, 429 and 5xx are tried again.
_TYPES = {429: "rate_limit_error", 500: "server_error"}


class ApiError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param, self.headers = status, code, param, headers

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
        """Bad input is the client's to fix. The details of anything else are only logged."""
        if isinstance(error, ApiError):
            return error
        if isinstance(error, HTTPException):
            return cls(error.status_code, error.detail, headers=error.headers)
        if isinstance(error, ValidationError):
            return cls._of_invalid_field(error)
        if isinstance(error, AudioError):
            return cls(400, str(error), code="invalid_audio", param="file")
        if isinstance(error, SynthformerError):
            return cls(400, str(error), code="invalid_value")
        logger.error("A request failed: %r", error, exc_info=error)
        return cls(500, "The server failed. Its log has the cause.")

    @classmethod
    def _of_invalid_field(cls, error: ValidationError) -> "ApiError":
        fault = error.errors()[0]
        param = ".".join(part for part in fault["loc"] if isinstance(part, str)) or None
        message = f"{param}: {fault['msg']}." if param else f"{fault['msg']}."
        return cls(400, message, code="invalid_value", param=param)

    def to_dict(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error")
        return {"message": str(self), "type": kind, "param": self.param, "code": self.code}

    def to_response(self) -> JSONResponse:
        return JSONResponse({"error": self.to_dict()}, self.status, self.headers)
