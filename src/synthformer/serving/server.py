"""Listen, warm the model up, and serve until a signal."""

import asyncio
import logging
import signal
import socket
from types import FrameType

import numpy as np
import uvicorn

from synthformer.audio import SAMPLE_RATE
from synthformer.errors import OptionError
from synthformer.recognition.recognizer import Recognizer
from synthformer.serving.access import Access
from synthformer.serving.app import create_app
from synthformer.serving.realtime import LARGEST_EVENT
from synthformer.serving.service import Service

logger = logging.getLogger(__name__)


class Server(uvicorn.Server):
    def __init__(self, service: Service, access: Access) -> None:
        self._service = service
        config = uvicorn.Config(
            create_app(service, access),
            lifespan="off",
            log_config=None,
            access_log=False,
            # Longer than clients and proxies keep a connection, or one may close as they reuse it.
            timeout_keep_alive=75,
            ws_max_size=LARGEST_EVENT,
            ws_per_message_deflate=False,
            ws_ping_timeout=service.limits.stall_seconds,
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A clean stop is a success. A second Ctrl-C kills: there is nothing to tidy up."""
        self.should_exit = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or ():
            logger.info("Serving %s at %s", self._service.model_name, url_of(listener))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn waits for HTTP requests, but would cut live sessions off mid-sentence."""
        logger.info("Finishing the requests in hand.")
        for server in self.servers:
            server.close()
        self._service.stopping.set()
        while self._service.streams.taken:
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)


def listen(host: str, port: int) -> socket.socket:
    """Done first: a port in use fails at once, and early clients wait for the model."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise OptionError(f"Cannot listen on {host}, port {port}: {cause}.") from None
    # Connections inherit this. Without it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def warm_up(recognizer: Recognizer) -> None:
    """Compile the kernels and page the weights in, which the first request would wait for."""
    noise = np.random.default_rng(0).normal(0, 0.1, 2 * SAMPLE_RATE)
    bursts = noise * (np.arange(len(noise)) % 8000 < 4000)  # steady noise never reaches the model
    recognizer.transcribe_many([bursts] * recognizer.backend.workers, sample_rate=SAMPLE_RATE)
