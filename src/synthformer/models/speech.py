"""The one speech model: subsampling, a Conformer encoder, and a CTC or transducer head."""

from collections.abc import Sequence

from torch import Tensor, nn

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.features import HOP, log_mel, normalise, normalise_causally, normalise_level
from synthformer.models.config import SpeechConfig
from synthformer.models.heads import CTCHead, TransducerHead
from synthformer.models.subsampling import Subsampling
from synthformer.nn import ConformerEncoder, Layout, StreamState


class SpeechModel(nn.Module):
    def __init__(self, config: SpeechConfig) -> None:
        super().__init__()
        self.config = config
        self.subsampling = Subsampling(
            config.mel_bins, config.subsampling_channels, config.subsampling, config.dim
        )
        self.encoder = ConformerEncoder(
            config.dim,
            len(config.mixers),
            config.heads,
            mixers=config.mixers,
            feed_forward_dim=config.feed_forward_dim,
            kernel_size=config.kernel_size,
            convolution=config.convolution,
            dropout=config.dropout,
            causal=config.causal,
            window=config.local_window,
            hidden_dim=config.local_hidden_dim,
            pools=config.local_pools,
        )
        self.head = build_head(config)

    @property
    def frame_seconds(self) -> float:
        return self.config.subsampling * HOP / SAMPLE_RATE

    def features(self, samples: Tensor) -> Tensor:
        """One utterance at 16 kHz, of 20 ms or more, to (time, mel_bins)."""
        return self.normalise(log_mel(samples, self.config.mel_bins))

    def normalise(self, features: Tensor) -> Tensor:
        """One utterance's log-mel features, as this model was trained on them."""
        if self.config.causal:
            return normalise_causally(features)
        return normalise(features) if self.config.normalise_bins else normalise_level(features)

    def forward(
        self, features: Sequence[Tensor], state: StreamState | None = None
    ) -> tuple[Tensor, Layout]:
        """Encode utterances to (1, frames, dim), packed end to end as the layout says.

        With `state`, they are one chunk of a stream, which is whole frames unless it is the last.
        """
        lengths = [-(-len(utterance) // self.config.subsampling) for utterance in features]
        layout = Layout.packed(lengths, features[0].device)
        if state is None:
            return self.encoder(self.subsampling(features), layout), layout
        # Subsampling sees part of the frame before, and nothing of the one after.
        (chunk,) = features
        joined = state.extend(self, "features", chunk[None], keep=self.config.subsampling)
        return self.encoder(self.subsampling([joined[0]])[:, -lengths[0] :], None, state), layout


def build_head(config: SpeechConfig) -> CTCHead | TransducerHead:
    if config.head == "ctc":
        return CTCHead(config.dim, config.vocabulary_size)
    return TransducerHead(
        config.dim,
        config.vocabulary_size,
        config.predictor_dim,
        config.predictor_layers,
        config.durations,
    )
