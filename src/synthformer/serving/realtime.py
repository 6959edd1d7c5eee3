"""The WebSocket at /v1/realtime: carry events between a client and its session."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from synthformer.serving.events import Event
from synthformer.serving.service import Service
from synthformer.serving.session import Session

router = APIRouter()

LARGEST_EVENT = 21 * 2**20  # OpenAI's 15 MiB of audio, in base64
# Reading ahead of the model keeps pings answered, and shows at once that a client has left.
_READ_AHEAD = 32 * 2**20
_GOING_AWAY = 1001


@router.websocket("/v1/realtime")
async def realtime(socket: WebSocket) -> None:
    service: Service = socket.app.state.service
    service.check_model(socket.query_params.get("model"))
    with service.streams.take():
        await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
        with suppress(WebSocketDisconnect):
            await _Connection(service, socket).serve()


class _Connection:
    def __init__(self, service: Service, socket: WebSocket) -> None:
        self._service, self._socket = service, socket
        self._session = Session(service, socket.query_params.get("model"))
        self._inbox: asyncio.Queue[str | bytes | None] = asyncio.Queue()  # None ends it
        self._unread = 0
        self._has_room = asyncio.Event()
        self._client_left = False

    async def serve(self) -> None:
        helpers = [asyncio.create_task(self._read()), asyncio.create_task(self._end_on_shutdown())]
        try:
            await self._relay(self._session.begin())
            while not self._session.close_code and (message := await self._inbox.get()) is not None:
                self._unread -= len(message)
                self._has_room.set()
                await self._relay(self._session.handle(message))
            await self._relay(self._session.end())
            await self._socket.close(self._session.close_code or _GOING_AWAY)
        finally:
            for helper in helpers:
                helper.cancel()

    async def _read(self) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            content = message.get("text") or message.get("bytes") or ""
            self._inbox.put_nowait(content)
            self._unread += len(content)
            while self._unread > _READ_AHEAD or self._inbox.qsize() > _READ_AHEAD // 1024:
                self._has_room.clear()
                await self._has_room.wait()
        self._client_left = True
        self._inbox.put_nowait(None)

    async def _end_on_shutdown(self) -> None:
        await self._service.stopping.wait()
        self._inbox.put_nowait(None)

    async def _relay(self, steps: Iterator[list[Event]]) -> None:
        """Each step blocks on the model, so it is taken in a thread."""
        while not self._client_left:
            events = await self._service.in_thread(next, steps, None)
            if events is None:
                return
            for event in events:
                await self._socket.send_json(event)
        raise WebSocketDisconnect
