"""What a client is told of any exception."""

import logging

from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from synthformer.errors import AudioError, SynthformerError
from synthformer.serving.errors import ApiError, invalid

logger = logging.getLogger(__name__)


def api_error(error: Exception) -> ApiError:
    """Bad input is the client's to fix. The details of anything else are only logged."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, HTTPException):
        return ApiError(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        param = ".".join(part for part in fault["loc"] if isinstance(part, str)) or None
        return invalid(f"{param}: {fault['msg']}." if param else f"{fault['msg']}.", param)
    if isinstance(error, AudioError):
        return ApiError(400, str(error), code="invalid_audio", param="file")
    if isinstance(error, SynthformerError):
        return invalid(str(error))
    logger.error("A request failed: %r", error, exc_info=error)
    return ApiError(500, "The server failed. Its log has the cause.")


def error_response(cause: Exception) -> JSONResponse:
    error = api_error(cause)
    return JSONResponse({"error": error.to_dict()}, error.status, error.headers)
