"""`synthformer serve`."""

from pathlib import Path
from typing import Annotated

import typer

from synthformer.cli import options
from synthformer.cli.option_groups import with_option_groups
from synthformer.errors import SynthformerError
from synthformer.serving.limits import Limits


@with_option_groups
def serve(
    host: Annotated[
        str,
        typer.Option("--host", metavar="ADDRESS", help="Any but loopback needs an API key."),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", metavar="N", min=0, max=65535, help="0 takes a free one.")
    ] = 8000,
    api_key: Annotated[
        str,
        typer.Option(
            "--api-key",
            metavar="KEY",
            envvar="SYNTHFORMER_API_KEY",
            show_default=False,
            help="What clients must send.",
        ),
    ] = "",
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help="Serve other machines without an API key.")
    ] = False,
    max_upload_mb: Annotated[
        float, typer.Option(metavar="N", help="The largest upload.")
    ] = Limits.upload_mb,
    max_hours: Annotated[
        float, typer.Option(metavar="N", help="The longest recording or stream.")
    ] = Limits.hours,
    max_requests: Annotated[
        int, typer.Option(metavar="N", help="Uploads in hand at once.")
    ] = Limits.requests,
    max_streams: Annotated[
        int, typer.Option(metavar="N", help="Live streams at once.")
    ] = Limits.streams,
    *,
    loading: options.Loading,
) -> None:
    """Serve OpenAI's transcription API, live audio and a web page."""
    try:
        import python_multipart  # noqa: F401
        import websockets  # noqa: F401

        from synthformer.serving.access import Access

        # Checked before the imports that take seconds.
        access = Access(host, api_key.strip() or None, no_auth)
        limits = Limits(max_upload_mb, max_hours, max_requests, max_streams)

        from synthformer.serving.server import Server, listen, warm_up
        from synthformer.serving.service import Service
    except ModuleNotFoundError as error:
        raise SynthformerError(
            f'The server needs {error.name}: in a clone, run pip install ".[serve]".'
        ) from None

    with listen(host, port) as listener:
        recognizer = loading.load()
        warm_up(recognizer)
        Server(Service(recognizer, _public_name(loading.model), limits), access).run([listener])


def _public_name(model: str | None) -> str:
    """Clients learn a folder's name, but not where it is."""
    from synthformer.recognition.loading import DEFAULT_MODEL

    if model and (folder := Path(model)).is_dir():
        return folder.resolve().name
    return model or DEFAULT_MODEL
