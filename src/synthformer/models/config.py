"""The shape of a speech model."""

from dataclasses import dataclass
from typing import Literal

from synthformer.errors import OptionError

HeadKind = Literal["ctc", "rnnt", "tdt"]


@dataclass(frozen=True)
class SpeechConfig:
    vocabulary_size: int  # without the blank, which takes the next id
    dim: int
    heads: int
    mixers: tuple[str, ...]  # one name a layer
    feed_forward_dim: int
    head: HeadKind = "ctc"
    kernel_size: int = 32
    convolution: bool = True
    dropout: float = 0.1
    mel_bins: int = 80
    normalise_bins: bool = True  # each mel bin by itself, or else only the overall level
    subsampling: int = 4
    subsampling_channels: int = 256
    predictor_dim: int = 640
    predictor_layers: int = 1
    durations: tuple[int, ...] = ()  # the frame counts that a TDT head chooses between
    causal: bool = False  # no frame sees a later one, so a stream can keep what it has computed
    local_window: int = 31  # these three shape every `local` mixer, as in `build_mixer`
    local_hidden_dim: int | None = None
    local_pools: int = 0

    def __post_init__(self) -> None:
        if self.head not in ("ctc", "rnnt", "tdt"):
            raise OptionError(f"head={self.head!r} is not one of ctc, rnnt and tdt.")
        if bool(self.durations) != (self.head == "tdt"):
            raise OptionError(f"durations={self.durations} does not suit head={self.head!r}.")
        if self.subsampling not in (2, 4, 8):
            raise OptionError(f"subsampling={self.subsampling} is not one of 2, 4 and 8.")

    @property
    def blank(self) -> int:
        return self.vocabulary_size
