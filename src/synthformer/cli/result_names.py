"""Name each recording's result in an output folder, so that it replaces nobody else's file."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from synthformer.cli.ledger import Ledger
from synthformer.cli.recordings import Recording


def choose_names(
    recordings: Sequence[Recording], folder: Path, suffix: str, ledger: Ledger
) -> Iterator[tuple[Recording, str]]:
    """The name from an earlier run, or else a wished-for one that is free, or else a number."""
    wishes = {each: [stem + suffix for stem in _stems(each)] for each in recordings}
    wishers = Counter(key for names in wishes.values() for key in set(map(_folded, names)))
    taken = set(map(_folded, ledger.values()))
    numbers: Counter[str] = Counter()

    def is_free(name: str, own_wishes: int) -> bool:
        unclaimed = wishers[_folded(name)] == own_wishes and _folded(name) not in taken
        return unclaimed and not os.path.lexists(folder / name)

    for recording, names in wishes.items():
        name = ledger.get(recording)
        if not (name and name.endswith(suffix) and _stays_inside(name)):
            name = next((name for name in names if is_free(name, own_wishes=1)), None)
            stem = names[0].removesuffix(suffix)
            while name is None:
                numbers[stem] += 1
                numbered = f"{stem}-{numbers[stem]}{suffix}"
                name = numbered if is_free(numbered, own_wishes=0) else None
        taken.add(_folded(name))
        yield recording, name


def _stems(recording: Recording) -> list[str]:
    """For monday/talk.mp3, in order of preference: talk, talk.mp3 and monday-talk."""
    place = recording.place
    stems = [place.stem, place.name]
    if recording.is_file:
        stems.append(f"{Path(recording.name).absolute().parent.name}-{place.stem}")
    return [str(place.parent / stem) for stem in stems]


def _folded(name: str) -> str:
    """Names that some file systems take for one."""
    return unicodedata.normalize("NFC", name).casefold()


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts
