"""What /metrics reports to Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from synthformer.serving.limits import Places

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class Metrics:
    def __init__(self, requests: Places, streams: Places) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "synthformer_requests",
            "Requests to /v1 by status: 101 is a live session, 499 a client that left.",
            ["status"],
            registry=registry,
        )
        self.seconds = Histogram(
            "synthformer_transcription_seconds",
            "From the end of an upload to its transcript.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.audio_seconds = Counter(
            "synthformer_audio_seconds", "Audio transcribed, uploaded or live.", registry=registry
        )
        in_hand = Gauge("synthformer_requests_in_hand", "Uploads in hand.", registry=registry)
        in_hand.set_function(lambda: requests.taken)
        live = Gauge("synthformer_open_streams", "Live sessions.", registry=registry)
        live.set_function(lambda: streams.taken)
