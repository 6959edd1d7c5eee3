"""The shape of a speech model."""

from dataclasses import dataclass
from typing import Literal

from synthformer.errors import OptionError
from synthformer.nn.checks import check_divisible, check_positive, check_share

HeadKind = Literal["ctc", "rnnt", "tdt"]


@dataclass(frozen=True, kw_only=True)
class SpeechShape:
    """What a model's configuration and a training recipe share. The defaults are Conformer-S."""

    vocabulary_size: int = 1024  # without the blank, which takes the next id
    dim: int = 144
    heads: int = 4
    head: HeadKind = "rnnt"
    kernel_size: int = 32
    convolution: bool = True
    causal: bool = False  # no frame sees a later one, so a stream can keep what it has computed
    dropout: float = 0.1
    normalise_bins: bool = True  # each mel bin by itself, or else only the overall level
    subsampling: int = 4
    subsampling_channels: int = 144
    predictor_dim: int = 320

    def __post_init__(self) -> None:
        check_positive(
            vocabulary_size=self.vocabulary_size,
            kernel_size=self.kernel_size,
            subsampling_channels=self.subsampling_channels,
            predictor_dim=self.predictor_dim,
        )
        check_divisible(self.heads, dim=self.dim)
        check_share(dropout=self.dropout)
        if self.head not in ("ctc", "rnnt", "tdt"):
            raise OptionError(f"head={self.head!r} is not one of ctc, rnnt and tdt.")
        if self.subsampling not in (2, 4, 8):
            raise OptionError(f"subsampling={self.subsampling} is not one of 2, 4 and 8.")


@dataclass(frozen=True, kw_only=True)
class SpeechConfig(SpeechShape):
    """All that builds a `SpeechModel`. A model folder stores it as `config.json`."""

    mixers: tuple[str, ...]  # one name a layer
    feed_forward_dim: int
    mel_bins: int = 80
    predictor_layers: int = 1
    durations: tuple[int, ...] = ()  # the frame counts that a TDT head chooses between
    local_window: int = 31  # these three shape every `local` mixer, as in `build_mixer`
    local_hidden_dim: int | None = None
    local_pools: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.durations) != (self.head == "tdt"):
            raise OptionError(f"durations={self.durations} does not suit head={self.head!r}.")

    @property
    def blank(self) -> int:
        return self.vocabulary_size
