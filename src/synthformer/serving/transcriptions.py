"""POST /v1/audio/transcriptions."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from fastapi.responses import Response, StreamingResponse
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import Message

from synthformer.serving.errors import ApiError
from synthformer.serving.failures import api_error
from synthformer.serving.job import Job
from synthformer.serving.limits import Limits
from synthformer.serving.parameters import MOST_KEYWORDS, Parameters
from synthformer.serving.replies import logprobs, spaced, transcript_fields, whole_reply
from synthformer.serving.service import Service
from synthformer.transcript import Transcript, Word

router = APIRouter()

_FORM_LIMITS = {"max_files": 1, "max_fields": MOST_KEYWORDS + 100, "max_part_size": 16 * 1024}
_UNBUFFERED = {"X-Accel-Buffering": "no"}  # or nginx holds the events back


async def _running_job(request: Request) -> AsyncIterator[Job]:
    """The place, the temporary file and the thread are held until the reply has been sent."""
    service: Service = request.app.state.service
    service.limits.check_upload(int(request.headers.get("content-length", 0)))
    with service.requests.take():
        async with _limited(request, service.limits).form(**_FORM_LIMITS) as form:
            if not isinstance(upload := form.get("file"), UploadFile):
                message = "Send the recording itself, as the multipart/form-data field 'file'."
                raise ApiError(400, message, code="missing_required_parameter", param="file")
            parameters = Parameters.of(form)
            service.check_model(parameters.model)
            async with Job(service, upload.file, parameters).running(request) as job:
                yield job


@router.post("/v1/audio/transcriptions")
async def create_transcription(job: Annotated[Job, Depends(_running_job)]) -> Response:
    # A stream too waits for its first words, so that bad audio is still a 400.
    result = await job.next_result()
    if isinstance(result, Transcript) and not job.parameters.stream:
        return await asyncio.to_thread(whole_reply, result, job.parameters)
    events = _events(job, result)
    return StreamingResponse(events, headers=_UNBUFFERED, media_type="text/event-stream")


def _limited(request: Request, limits: Limits) -> Request:
    """The same request, with a body that may neither outgrow the limit nor stall."""
    size = 0

    async def receive() -> Message:
        nonlocal size
        try:
            async with asyncio.timeout(limits.stall_seconds):
                message = await request.receive()
        except TimeoutError:
            cause = f"The upload sent nothing for {limits.stall_seconds:g} s."
            raise ApiError(408, cause, headers={"Connection": "close"}) from None
        size += len(message.get("body", b""))
        limits.check_upload(size)
        return message

    return Request(request.scope, receive)


async def _events(job: Job, result: list[Word] | Transcript) -> AsyncIterator[str]:
    is_start = True
    try:
        while not isinstance(result, Transcript):
            delta: dict[str, Any] = {"delta": "".join(spaced(result, is_start))}
            if "logprobs" in job.parameters.include:
                delta["logprobs"] = logprobs(result, is_start)
            yield _event({"type": "transcript.text.delta", **delta})
            is_start, result = False, await job.next_result()
        fields = await asyncio.to_thread(transcript_fields, result, job.parameters)
        yield _event({"type": "transcript.text.done", **fields})
        yield "data: [DONE]\n\n"
    except ClientDisconnect:
        return
    except Exception as error:
        yield _event({"type": "error", "error": api_error(error).to_dict()})


def _event(event: dict[str, Any]) -> str:
    return f"data: {json.dumps(event)}\n\n"
