"""A whole pack's features from one copy to the card and one Fourier transform."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from synthformer.audio.features import FFT_SIZE, HOP, emphasise, log_mel_of_emphasised
from synthformer.audio.samples import Samples
from synthformer.models.speech import SpeechModel

_GAP_HOPS = FFT_SIZE // 2 // HOP + 2  # over half a transform, even after a part of a hop


def packed_features(
    model: SpeechModel, clips: Sequence[Samples], device: torch.device
) -> list[Tensor]:
    """`model.features` of each clip. One by one, each would wait for its copy and its FFT plan."""
    *starts, hops = accumulate((len(clip) // HOP + _GAP_HOPS for clip in clips), initial=0)
    ends = [start * HOP + len(clip) for start, clip in zip(starts, clips, strict=True)]
    joined = torch.zeros(hops * HOP, pin_memory=device.type == "cuda")
    for clip, end in zip(clips, ends, strict=True):
        joined.numpy()[end - len(clip) : end] = clip
    first_in_gaps = torch.tensor(ends).to(device)
    # Emphasis carries each clip's last sample into the gap, which must stay silent.
    emphasised = emphasise(joined.to(device, non_blocking=True)).index_fill_(0, first_in_gaps, 0)
    mels = log_mel_of_emphasised(emphasised, model.config.mel_bins)
    return [
        model.normalise(mels[start : end // HOP]) for start, end in zip(starts, ends, strict=True)
    ]
