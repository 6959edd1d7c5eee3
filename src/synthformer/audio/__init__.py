"""Reading recordings, finding their pauses, and log-mel features."""

SAMPLE_RATE = 16_000
