"""The routes."""

import time
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from synthformer.serving import realtime, transcriptions
from synthformer.serving.access import Access
from synthformer.serving.failures import error_response
from synthformer.serving.gate import Gate
from synthformer.serving.service import LISTED_ALIASES, Service

_PAGE = Path(__file__).with_name("page")
_STARTED = int(time.time())

router = APIRouter()


def create_app(service: Service, access: Access) -> FastAPI:
    # FastAPI's documentation pages load their scripts from another site.
    app = FastAPI(openapi_url=None, exception_handlers={HTTPException: _refuse})
    app.state.service = service
    app.add_middleware(Gate, access=access, metrics=service.metrics)
    for routes in (transcriptions.router, realtime.router, router):
        app.include_router(routes)
    app.mount("/page", StaticFiles(directory=_PAGE))
    return app


@router.get("/v1/models")
async def list_models(request: Request) -> dict[str, Any]:
    names = dict.fromkeys([request.app.state.service.model_name, *LISTED_ALIASES])
    return {"object": "list", "data": [_model(name) for name in names]}


@router.get("/v1/models/{name:path}")
async def retrieve_model(request: Request, name: str) -> dict[str, Any]:
    request.app.state.service.check_model(name)
    return _model(name)


@router.api_route("/health", methods=["GET", "HEAD"])
async def health() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/metrics")
async def metrics(request: Request) -> Response:
    registry = request.app.state.service.metrics.registry
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/")
async def page() -> Response:
    return FileResponse(_PAGE / "index.html")


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": _STARTED, "owned_by": "synthformer"}


async def _refuse(request: Request, error: Exception) -> Response:
    return error_response(error)
