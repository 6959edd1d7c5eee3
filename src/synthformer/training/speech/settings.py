"""Every setting of speech training, a class to each table of the TOML file, and the presets."""

from dataclasses import dataclass, field, fields, replace

from synthformer.errors import OptionError
from synthformer.models.config import SpeechConfig, SpeechShape
from synthformer.nn.checks import check_not_negative, check_positive, check_share
from synthformer.training.settings import Optimization, RunSettings

# The other mixers index by position, so they have a last frame.
SPEECH_MIXERS = ("attention", "local", "attention+local", "local+attention")
TDT_DURATIONS = (0, 1, 2, 3, 4)


@dataclass(frozen=True, kw_only=True)
class Architecture(SpeechShape):
    """A new model, whose layers are all alike. Its `vocabulary_size` is an upper limit."""

    layers: int = 16
    mixer: str = "attention"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(layers=self.layers)
        if self.mixer not in SPEECH_MIXERS:
            raise OptionError(
                f"mixer={self.mixer!r} is none of attention, local and attention+local, "
                "the mixers that suit speech."
            )

    def config(self, vocabulary_size: int) -> SpeechConfig:
        shape = {shared.name: getattr(self, shared.name) for shared in fields(SpeechShape)}
        shape["vocabulary_size"] = vocabulary_size
        return SpeechConfig(
            **shape,
            mixers=(self.mixer,) * self.layers,
            feed_forward_dim=4 * self.dim,
            durations=TDT_DURATIONS if self.head == "tdt" else (),
        )


@dataclass(frozen=True)
class DataSettings:
    batch_seconds: float = 100.0  # of all processes together
    epochs: float = 100.0  # where neither steps nor max_minutes is given
    longest_seconds: float = 60.0  # attention's memory grows with the square
    skip_bad_lines: bool = False

    def __post_init__(self) -> None:
        check_positive(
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
        check_share(time_width=self.time_width, join_share=self.join_share)
        check_positive(join_seconds=self.join_seconds)
        check_not_negative(**vars(self))


@dataclass(frozen=True)
class FineTuning:
    freeze_layers: int = 0
    new_vocabulary: bool = False
    keep_punctuation: bool = True  # give plain transcripts the model's capitals and punctuation

    def __post_init__(self) -> None:
        check_not_negative(freeze_layers=self.freeze_layers)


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
