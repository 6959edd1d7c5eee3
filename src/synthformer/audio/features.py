"""Log-mel features, as the Parakeet checkpoints were trained on them."""

import math
from functools import cache

import torch
from torch import Tensor

from synthformer.audio import SAMPLE_RATE

HOP = 160  # 10 ms
WINDOW = 400  # 25 ms
FFT_SIZE = 512
PREEMPHASIS = 0.97
_QUIETEST = 14.0  # nats, or 61 dB, below the mean power


def log_mel(samples: Tensor, mel_bins: int) -> Tensor:
    """(samples,) at 16 kHz to (samples // HOP, mel_bins)."""
    return log_mel_of_emphasised(emphasise(samples), mel_bins)


def emphasise(samples: Tensor) -> Tensor:
    return torch.cat([samples[:1], samples[1:] - PREEMPHASIS * samples[:-1]])


def log_mel_of_emphasised(emphasised: Tensor, mel_bins: int) -> Tensor:
    window, filters = _window_and_filters(mel_bins, emphasised.device)
    padded = torch.nn.functional.pad(emphasised, (FFT_SIZE // 2, FFT_SIZE // 2))
    frames = padded.unfold(0, FFT_SIZE, HOP)[: len(emphasised) // HOP]
    spectrum = torch.fft.rfft(frames * window)
    power = spectrum.real.square() + spectrum.imag.square()
    return (power @ filters + 2**-24).log()


def normalise(features: Tensor) -> Tensor:
    """Zero mean and unit variance for each mel bin, over an utterance of two frames or more."""
    centred = features - features.mean(0)
    deviation = (centred.square().sum(0) / (len(features) - 1)).sqrt()
    return centred / (deviation + 1e-5)


def normalise_level(features: Tensor) -> Tensor:
    """Take away only the loudness. The mean of each bin would take a short word's vowel too."""
    level = features.logsumexp((0, 1)) - math.log(features.numel())  # of the mean power
    return _scaled(features - level)


def normalise_causally(features: Tensor) -> Tensor:
    """The same, by the loudness so far. No frame depends on a later one."""
    counts = features.shape[1] * torch.arange(1, len(features) + 1, device=features.device)
    levels = features.logsumexp(1).logcumsumexp(0) - counts.log()
    return _scaled(features - levels[:, None])


def _scaled(relative: Tensor) -> Tensor:
    return relative.clamp(min=-_QUIETEST) * (4 / _QUIETEST) + 2


@cache
@torch.inference_mode(False)
def _window_and_filters(mel_bins: int, device: torch.device) -> tuple[Tensor, Tensor]:
    margin = (FFT_SIZE - WINDOW) // 2
    window = torch.nn.functional.pad(torch.hann_window(WINDOW, periodic=False), (margin, margin))
    return window.to(device), _mel_filters(mel_bins).to(device, torch.float32)


def _mel_filters(mel_bins: int) -> Tensor:
    """(frequencies, mel_bins) triangles of equal area on Slaney's scale."""
    # The scale is linear up to 1 kHz, which is mel 15, and logarithmic above.
    log_step = math.log(6.4) / 27
    top = 15 + math.log(SAMPLE_RATE / 2 / 1000) / log_step
    mels = torch.linspace(0, top, mel_bins + 2, dtype=torch.float64)
    edges = torch.where(mels < 15, mels * 1000 / 15, 1000 * ((mels - 15) * log_step).exp())
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = torch.linspace(0, SAMPLE_RATE / 2, FFT_SIZE // 2 + 1, dtype=torch.float64)[:, None]
    triangles = torch.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
    return triangles.clamp(min=0) * 2 / (high - low)
