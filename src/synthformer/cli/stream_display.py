"""Show live words: to a program, in a file, or on a terminal."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict

from rich.console import Console
from rich.live import Live
from rich.text import Text

from synthformer.cli.console import printable
from synthformer.recognition.segments import segments_of
from synthformer.transcript import Word

_WAITING = Text("Listening…", "dim")


class Display:
    shows_provisional = True

    def show(self, final: Sequence[Word], provisional: Sequence[Word], silent: bool) -> None:
        """Take what an `Update` holds."""
        raise NotImplementedError

    def close(self) -> None:
        """Called however the stream ends."""


def choose_display(format: str) -> Display:
    if format == "json":
        return _JsonLines()
    return _Terminal() if sys.stdout.isatty() else _Lines()


class _JsonLines(Display):
    def __init__(self) -> None:
        self._provisional: Sequence[Word] = ()

    def show(self, final: Sequence[Word], provisional: Sequence[Word], silent: bool) -> None:
        if final or provisional != self._provisional:
            change = {"final": [*map(asdict, final)], "provisional": [*map(asdict, provisional)]}
            print(json.dumps(change, ensure_ascii=False), flush=True)
        self._provisional = provisional


class _Lines(Display):
    """Each final word at once, and a line to a sentence."""

    shows_provisional = False

    def __init__(self) -> None:
        self._line: list[Word] = []

    def show(self, final: Sequence[Word], provisional: Sequence[Word], silent: bool) -> None:
        for word in final:
            if len([*segments_of([*self._line, word])]) > 1:
                self._end_line()
            self._add(word)
        if silent and self._line:
            self._end_line()
        sys.stdout.flush()

    def _add(self, word: Word) -> None:
        sys.stdout.write(f" {word.word}" if self._line else word.word)
        self._line.append(word)

    def _end_line(self) -> None:
        sys.stdout.write("\n")
        self._line = []


class _Terminal(_Lines):
    """The sentence under way is drawn again and again, with its provisional words dim."""

    shows_provisional = True

    def __init__(self) -> None:
        super().__init__()
        self._live = Live(_WAITING, console=Console(), auto_refresh=False, transient=True)
        self._live.start(refresh=True)

    def show(self, final: Sequence[Word], provisional: Sequence[Word], silent: bool) -> None:
        super().show(final, provisional, silent)
        parts = Text(_text(self._line)), Text(_text(provisional), "dim")
        line = Text(" ").join(part for part in parts if part) or _WAITING
        if line != self._live.renderable:
            self._live.update(line, refresh=True)

    def close(self) -> None:
        self._live.stop()

    def _add(self, word: Word) -> None:
        self._line.append(word)

    def _end_line(self) -> None:
        self._live.console.print(Text(_text(self._line)), soft_wrap=True)
        self._line = []


def _text(words: Sequence[Word]) -> str:
    return printable(" ".join(word.word for word in words))
