import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from synthformer.errors import OptionError
from synthformer.serving.access import Access

KEY = "s3cret/key="


def handshake(served, **options):
    try:
        with connect(served.url.replace("http", "ws") + "/v1/realtime", proxy=None, **options):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "asr.example", "127.example"])
def test_any_address_but_loopback_needs_a_key_or_the_flag(host):
    with pytest.raises(OptionError, match="--no-auth"):
        Access(host)
    Access(host, api_key=KEY)
    Access(host, no_auth=True)


def test_the_key_guards_all_but_the_page_and_health(serve, short):
    served = serve(Access(api_key=KEY))
    for header in ["", "Bearer", "Bearer wrong", f"Bearer {KEY}x", f"Basic {KEY}", b"Bearer \xe9"]:
        headers = {"Authorization": header}
        assert served.post(b"", headers).json()["error"]["code"] == "invalid_api_key"
        assert served.http.get("/v1/models", headers=headers).status_code == 401
        assert served.http.get("/metrics", headers=headers).status_code == 401
    assert served.transcribe(short).text
    for path in ["/", "/page/main.js", "/health"]:
        assert served.http.get(path).status_code == 200


def test_a_websocket_needs_the_key_in_a_header_or_a_subprotocol(serve):
    served = serve(Access(api_key=KEY))
    assert handshake(served) == 401
    assert handshake(served, subprotocols=["realtime", "openai-insecure-api-key.wrong"]) == 401
    escaped = "openai-insecure-api-key.s3cret%2Fkey%3D"
    assert handshake(served, subprotocols=["realtime", escaped]) == 101
    with served.connect() as connection:
        assert connection.recv().type == "session.created"


@pytest.mark.parametrize("origin", ["https://other.example", "http://127.0.0.1:1", "null"])
def test_other_sites_pages_are_refused(served, short, origin):
    reply = served.post(short.read_bytes(), {"Origin": origin})
    assert reply.status_code == handshake(served, origin=origin) == 403
    assert "access-control-allow-origin" not in reply.headers


def test_its_own_page_is_let_in(served, short):
    assert served.post(short.read_bytes(), {"Origin": served.url}).status_code == 200
    assert handshake(served, origin=served.url) == 101


@pytest.mark.parametrize(
    ("access", "host", "from_page", "status"),
    [
        (Access(), "localhost:8000", True, 200),
        (Access(), "[::1]:8000", True, 200),
        (Access(), "other.example:8000", True, 403),
        (Access(), "other.example:8000", False, 403),
        (Access(no_auth=True), "other.example:8000", True, 403),
        (Access(no_auth=True), "asr:8000", False, 200),
        (Access(api_key=KEY), "asr.example", True, 200),
    ],
)
def test_a_name_that_points_here_does_not_let_its_site_in(serve, access, host, from_page, status):
    headers = {"Host": host, "Authorization": f"Bearer {KEY}"}
    headers |= {"Origin": f"http://{host}"} if from_page else {}
    assert serve(access).http.get("/v1/models", headers=headers).status_code == status
