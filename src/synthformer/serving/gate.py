"""Around every request: the checks of access, errors as replies, and the count by status."""

from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from synthformer.serving.access import Access
from synthformer.serving.failures import error_response
from synthformer.serving.metrics import Metrics

_CLIENT_LEFT = 499
_HEADERS = [
    (b"cache-control", b"no-cache"),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (
        b"content-security-policy",
        b"default-src 'self'; media-src blob:; img-src data:; frame-ancestors 'none'",
    ),
]


class Gate:
    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._app, self._access, self._metrics = app, access, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status = None

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = 101 if message["type"] == "websocket.accept" else message.get("status", status)
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            self._check(HTTPConnection(scope))
            await self._app(scope, receive, send_and_note)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except Exception as error:
            if status is not None:
                raise
            await error_response(error)(scope, receive, send_and_note)
        finally:
            if scope["path"].startswith("/v1/"):
                self._metrics.requests.labels(status or _CLIENT_LEFT).inc()

    def _check(self, connection: HTTPConnection) -> None:
        self._access.check_site(connection)
        # The page must load to ask for the key, and probes have none.
        path = connection.scope["path"]
        if not (path in ("/", "/health") or path.startswith("/page/")):
            self._access.check_key(connection)
