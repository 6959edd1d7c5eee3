"""Heads that are small enough to enumerate, or that say what a test tells them to."""

import torch

from synthformer.models.heads import CTCHead, TransducerHead


def random_head(kind, size, seed, sharpness=3.0):
    torch.manual_seed(seed)
    durations = (0, 1, 2) if kind == "tdt" else ()
    head = CTCHead(8, size) if kind == "ctc" else TransducerHead(8, size, 8, 2, durations)
    with torch.no_grad():
        for parameter in head.parameters():
            parameter.normal_(0, 0.5)
        head.output.weight *= sharpness / 2
        head.output.bias[size] += sharpness * (kind == "rnnt")  # or it never leaves a frame
    return head.eval().requires_grad_(False)


def scripted(kind, pieces, script):
    """A head and frames. Each entry of `script` is a frame's logits by piece, "" for the blank."""
    names = [*pieces, ""]
    size = len(names)
    frames = torch.tensor([[frame.get(name, -40.0) + 40 for name in names] for frame in script])
    head = (
        CTCHead(size, size - 1) if kind == "ctc" else TransducerHead(size, size - 1, size, 1, (1,))
    )
    head.eval().requires_grad_(False)
    for parameter in head.parameters():
        parameter.zero_()
    head.output.weight[:size] = torch.eye(size)
    if kind != "ctc":
        head.frame_projection.weight += torch.eye(size)
    return head, frames
