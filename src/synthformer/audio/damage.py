"""Tell a user where a recording is damaged or incomplete."""

import math
from collections.abc import Iterator

from synthformer.audio.containers import Track
from synthformer.audio.timeline import Timeline

# Headers and manifests round lengths, and codecs pad them.
_LENGTH_TOLERANCE_SECONDS = 0.5
_MOST_PLACES_NAMED = 5


def describe_damage(track: Track, timeline: Timeline, stop: float) -> Iterator[str]:
    """Warnings, once `timeline` has been read as far as the clip's `stop`."""
    end, promised = timeline.position, track.promised_seconds or 0.0
    missing = promised > end + _LENGTH_TOLERANCE_SECONDS
    cut_short = timeline.reached_end and (missing or track.cut_short)
    # A cut leaves half a packet, which needs no warning of its own.
    places = [_span(*span) for span in timeline.damage if not (cut_short and span[0] > end - 0.2)]
    if places:
        more = len(places) - _MOST_PLACES_NAMED
        rest = f" and in {more} more places" if more > 0 else ""
        yield f"The audio is damaged or absent {', '.join(places[:_MOST_PLACES_NAMED])}{rest}."
    if cut_short:
        whole = f" of {_clock(promised)}" if missing else ""
        yield f"The file is incomplete: its audio ends at {_clock(end)}{whole}."
    elif timeline.reached_end and end + _LENGTH_TOLERANCE_SECONDS < stop < math.inf:
        yield f"The audio ends at {_clock(end)}, before the clip does at {_clock(stop)}."


def _span(start: float, end: float) -> str:
    first, last = _clock(start), _clock(end)
    return f"at {first}" if first == last else f"from {first} to {last}"


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{tenths / 10:04.1f}"
