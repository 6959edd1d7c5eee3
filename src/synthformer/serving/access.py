"""Who may use the server: holders of the key, and no other site's pages."""

import hmac
import ipaddress
from dataclasses import dataclass, field
from urllib.parse import unquote

from starlette.requests import HTTPConnection

from synthformer.errors import OptionError
from synthformer.serving.errors import ApiError

# A browser cannot give a WebSocket headers, so OpenAI's clients send the key as a subprotocol.
_KEY_PROTOCOL = "openai-insecure-api-key."


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    api_key: str | None = field(default=None, repr=False)
    no_auth: bool = False

    def __post_init__(self) -> None:
        if self.api_key and not (self.api_key.isascii() and self.api_key.isprintable()):
            raise OptionError("The API key must be printable ASCII: clients send it in a header.")
        if not (self.api_key or self.no_auth or _is_loopback(self.host)):
            raise OptionError(
                f"--host {self.host} lets other machines in: set SYNTHFORMER_API_KEY or "
                "--api-key, or pass --no-auth to serve anyone."
            )

    def check_site(self, connection: HTTPConnection) -> None:
        """A browser names the page behind every POST and WebSocket, in the Origin header."""
        host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            raise ApiError(403, "Other sites' pages may not use this server.", code="cross_origin")
        # Any site can point its own name at this address, and then passes for the same origin.
        # Programs on a network that was opened on purpose do need names.
        if self.api_key or (self.no_auth and origin is None):
            return
        if _address(name := _name_in(host)) is None and name != self.host.lower():
            raise ApiError(
                403,
                "This server has no API key, so it answers only to localhost or its IP address.",
                code="unknown_host",
            )

    def check_key(self, connection: HTTPConnection) -> None:
        if self.api_key and not hmac.compare_digest(
            _key_in(connection).encode(), self.api_key.encode()
        ):
            raise ApiError(
                401,
                "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY'.",
                code="invalid_api_key",
                headers={"WWW-Authenticate": "Bearer"},
            )


def _key_in(connection: HTTPConnection) -> str:
    for protocol in connection.scope.get("subprotocols", ()):
        if protocol.startswith(_KEY_PROTOCOL):
            return unquote(protocol.removeprefix(_KEY_PROTOCOL))
    scheme, _, key = connection.headers.get("authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


def _name_in(host_header: str) -> str:
    if host_header.startswith("["):
        return host_header[1:].partition("]")[0]
    return host_header.partition(":")[0].lower()


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address("127.0.0.1" if name.lower() == "localhost" else name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address is not None and address.is_loopback
