"""The CTC, RNN-T and TDT losses, on frames packed end to end."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import ctc_loss
from torch.nn.utils.rnn import pad_sequence

from synthformer.models.heads import CTCHead, TransducerHead
from synthformer.training.joint import joint_scores
from synthformer.training.lattice import Lattices

Targets = Sequence[Sequence[int]]


def negative_log_likelihoods(
    head: CTCHead | TransducerHead, frames: Tensor, frame_counts: Sequence[int], targets: Targets
) -> Tensor:
    """Each utterance's loss, in nats. `frames` is (sum of frame_counts, dim)."""
    if isinstance(head, CTCHead):
        return _ctc(head, frames, frame_counts, targets)
    return _transducer(head, frames, frame_counts, targets)


def _ctc(head: CTCHead, frames: Tensor, frame_counts: Sequence[int], targets: Targets) -> Tensor:
    log_probs = head(frames).log_softmax(1, dtype=head.output.weight.dtype)
    # Padding reads any real frame: the loss ignores it, and its gradient there is zero.
    counts = torch.tensor(frame_counts)
    rows = counts.cumsum(0) - counts + torch.arange(max(frame_counts))[:, None]  # (time, batch)
    padded = log_probs.index_select(0, rows.flatten().clamp(max=len(frames) - 1).to(frames.device))
    return ctc_loss(
        padded.unflatten(0, rows.shape),
        torch.tensor(
            [token for target in targets for token in target], device=frames.device
        ).long(),
        counts,
        torch.tensor([len(target) for target in targets]),
        blank=head.blank,
        reduction="none",
    )


def _transducer(
    head: TransducerHead, frames: Tensor, frame_counts: Sequence[int], targets: Targets
) -> Tensor:
    lattices = Lattices(
        torch.tensor(frame_counts, device=frames.device),
        torch.tensor([len(target) for target in targets], device=frames.device),
    )
    texts = [torch.tensor([head.blank, *target, head.blank]) for target in targets]
    tokens = pad_sequence(texts, batch_first=True, padding_value=head.blank).to(frames.device)
    predictions, _ = head.predict(tokens[:, :-1])

    utterance, frame, emitted = lattices.cells
    first_frames = lattices.frame_counts.cumsum(0) - lattices.frame_counts
    rows = [first_frames[utterance] + frame, utterance * predictions.shape[1] + emitted]
    scores, durations = joint_scores(
        head,
        head.frame_projection(frames),
        predictions.flatten(0, 1),
        torch.stack(rows),
        tokens[utterance, emitted + 1],
    )
    if not head.durations:
        return -lattices.log_likelihoods([(1, 0), (0, 1)], scores)
    # A blank must advance, so it cannot have the duration 0.
    moves = [(skip, token) for token in (0, 1) for skip in head.durations if skip + token]
    scores = scores[:, [token for _, token in moves]]
    durations = durations[:, [head.durations.index(skip) for skip, _ in moves]]
    return -lattices.log_likelihoods(moves, scores + durations)
