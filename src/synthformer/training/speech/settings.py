"""Every setting of speech training, a class to each table of the TOML file, and the presets."""

from dataclasses import dataclass, field, replace

from synthformer.errors import OptionError
from synthformer.models.config import HeadKind, SpeechConfig
from synthformer.training.settings import Optimization, RunSettings, require_positive

SPEECH_MIXERS = ("attention", "local")  # the others index by position, so they have a last frame
TDT_DURATIONS = (0, 1, 2, 3, 4)


@dataclass(frozen=True)
class Architecture:
    layers: int = 16
    dim: int = 144
    heads: int = 4
    mixer: str = "attention"
    head: HeadKind = "rnnt"
    vocabulary_size: int = 1024  # at most
    kernel_size: int = 32
    convolution: bool = True
    dropout: float = 0.1
    normalise_bins: bool = True
    subsampling: int = 4
    subsampling_channels: int = 144
    predictor_dim: int = 320
    causal: bool = False

    def __post_init__(self) -> None:
        require_positive(**{k: size for k, size in vars(self).items() if type(size) is int})
        require_share(dropout=self.dropout)
        if self.dim % self.heads:
            raise OptionError(f"dim={self.dim} is not divisible by heads={self.heads}.")
        names = self.mixer.split("+")
        if not set(names) <= set(SPEECH_MIXERS) or len(set(names)) < len(names):
            raise OptionError(
                f"mixer={self.mixer!r} is none of attention, local and attention+local, "
                "the mixers that suit speech."
            )
        self.config(self.vocabulary_size)

    def config(self, vocabulary_size: int) -> SpeechConfig:
        return SpeechConfig(
            vocabulary_size=vocabulary_size,
            dim=self.dim,
            heads=self.heads,
            mixers=(self.mixer,) * self.layers,
            feed_forward_dim=4 * self.dim,
            head=self.head,
            kernel_size=self.kernel_size,
            convolution=self.convolution,
            dropout=self.dropout,
            normalise_bins=self.normalise_bins,
            subsampling=self.subsampling,
            subsampling_channels=self.subsampling_channels,
            predictor_dim=self.predictor_dim,
            durations=TDT_DURATIONS if self.head == "tdt" else (),
            causal=self.causal,
        )


@dataclass(frozen=True)
class DataSettings:
    batch_seconds: float = 100.0  # of all processes together
    epochs: float = 100.0  # where neither steps nor max_minutes is given
    longest_seconds: float = 60.0  # attention's memory grows with the square
    skip_bad_lines: bool = False

    def __post_init__(self) -> None:
        require_positive(
            batch_seconds=self.batch_seconds,
            epochs=self.epochs,
            longest_seconds=self.longest_seconds,
        )


@dataclass(frozen=True)
class Augmentation:
    """SpecAugment as in the Conformer paper, and the joining of short utterances."""

    frequency_masks: int = 2
    frequency_width: int = 27  # mel bins, at most
    time_masks: int = 10
    time_width: float = 0.05  # of the utterance, at most
    join_share: float = 0.5  # of a batch's utterances
    join_seconds: float = 15.0  # the longest result
    join_after: int = 500  # batches: a new model finds its alignments on short utterances

    def __post_init__(self) -> None:
        require_share(time_width=self.time_width, join_share=self.join_share)
        require_positive(join_seconds=self.join_seconds)
        require_count(**{k: count for k, count in vars(self).items() if type(count) is int})


@dataclass(frozen=True)
class FineTuning:
    freeze_layers: int = 0
    new_vocabulary: bool = False
    keep_punctuation: bool = True  # give plain transcripts the model's capitals and punctuation

    def __post_init__(self) -> None:
        require_count(freeze_layers=self.freeze_layers)


def require_share(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value < 1:
            raise OptionError(f"{name}={value} is a share: from 0 to below 1.")


def require_count(**values: int) -> None:
    for name, value in values.items():
        if value < 0:
            raise OptionError(f"{name}={value} must be 0 or more.")


@dataclass(frozen=True)
class SpeechSettings:
    model: Architecture = field(default_factory=Architecture)
    data: DataSettings = field(default_factory=DataSettings)
    augmentation: Augmentation = field(default_factory=Augmentation)
    fine_tuning: FineTuning = field(default_factory=FineTuning)
    optimization: Optimization = field(default_factory=Optimization)
    run: RunSettings = field(default_factory=RunSettings)


def _preset(model: Architecture, batch_seconds: float, learning_rate: float) -> SpeechSettings:
    optimization = Optimization(learning_rate=learning_rate)
    return SpeechSettings(model, DataSettings(batch_seconds), optimization=optimization)


_TINY = SpeechSettings(
    Architecture(
        layers=4,
        dim=96,
        head="ctc",
        vocabulary_size=256,
        kernel_size=15,
        normalise_bins=False,
        subsampling_channels=16,
        predictor_dim=96,
    ),
    DataSettings(batch_seconds=20),
    Augmentation(frequency_width=15),
    optimization=Optimization(learning_rate=2e-3),
)
_MEDIUM = Architecture(dim=256, subsampling_channels=256, predictor_dim=640)
PRESETS = {
    "tiny": _TINY,
    "s": _preset(Architecture(), batch_seconds=100, learning_rate=1.5e-3),
    "m": _preset(_MEDIUM, batch_seconds=200, learning_rate=1e-3),
    "l": _preset(replace(_MEDIUM, layers=17, dim=512, heads=8), 300, learning_rate=7e-4),
}


def fine_tuning_settings(base: SpeechConfig) -> SpeechSettings:
    """Small steps, which leave most of what the model knows; the wider it is, the smaller."""
    return SpeechSettings(
        Architecture(head=base.head, dropout=base.dropout),
        DataSettings(batch_seconds=20, epochs=5),
        Augmentation(join_after=0),
        optimization=Optimization(learning_rate=0.02 / base.dim, validations=4),
    )
