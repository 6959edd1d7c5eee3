import itertools
import random

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from synthformer.models.heads import CTCHead, TransducerHead
from synthformer.training import joint
from synthformer.training.losses import negative_log_likelihoods

DIM = 6
HEADS = {
    "ctc": lambda vocabulary: CTCHead(DIM, vocabulary),
    "rnnt": lambda vocabulary: TransducerHead(DIM, vocabulary, 8, 1),
    "tdt": lambda vocabulary: TransducerHead(DIM, vocabulary, 8, 2, (0, 1, 2, 3, 4)),
    "tdt with gaps": lambda vocabulary: TransducerHead(DIM, vocabulary, 8, 1, (0, 1, 3)),
}


def ctc_alignments(head, frames, target):
    log_probs = head(frames).log_softmax(1)
    for path in itertools.product(range(head.blank + 1), repeat=len(frames)):
        if [token for token, _ in itertools.groupby(path) if token != head.blank] == target:
            yield log_probs[range(len(frames)), path].sum()


def transducer_alignments(head, frames, target):
    predictions, _ = head.predict(torch.tensor([[head.blank, *target]]))
    logits = head.join(head.frame_projection(frames)[:, None], predictions)
    tokens = logits[..., : head.blank + 1].log_softmax(-1)
    durations = logits[..., head.blank + 1 :].log_softmax(-1)

    def walk(t, u, score):
        skips = list(zip(head.durations, durations[t, u], strict=True))
        for skip, skip_score in skips or [(1, 0)]:
            after = score + tokens[t, u, head.blank] + skip_score
            if (t + skip, u) == (len(frames), len(target)):
                yield after
            elif t < t + skip < len(frames):
                yield from walk(t + skip, u, after)
        for skip, skip_score in skips or [(0, 0)]:
            if u < len(target) and t + skip < len(frames):
                yield from walk(t + skip, u + 1, score + tokens[t, u, target[u]] + skip_score)

    return walk(0, 0, 0)


def enumerated_losses(head, frames, counts, targets):
    alignments = ctc_alignments if isinstance(head, CTCHead) else transducer_alignments
    pairs = zip(frames.split(counts), targets, strict=True)
    return -torch.stack([torch.stack([*alignments(head, *pair)]).logsumexp(0) for pair in pairs])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", HEADS)
def test_values_and_gradients_equal_an_enumeration_of_the_alignments(kind, seed, monkeypatch):
    monkeypatch.setattr(joint, "CPU_BLOCK_LOGITS", 0)
    monkeypatch.setattr(joint, "FEWEST_BLOCK_CELLS", 7)  # blocks that cut across utterances
    torch.manual_seed(seed)
    rng = random.Random(seed)
    head = HEADS[kind](2).double()
    shapes = [(5, 2), (1, 1), (3, 0), (4, 2), (5, 3) if kind == "ctc" else (2, 4)]
    rng.shuffle(shapes)
    counts = [count for count, _ in shapes]
    targets = [rng.choices(range(2), k=length) for _, length in shapes]
    frames = (3 * torch.randn(sum(counts), DIM, dtype=torch.float64)).requires_grad_()
    weights = torch.randn(len(shapes), dtype=torch.float64)

    results = []
    for loss in (negative_log_likelihoods, enumerated_losses):
        values = loss(head, frames, counts, targets)
        results.append(
            [values, *torch.autograd.grad(values @ weights, [frames, *head.parameters()])]
        )
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("kind", HEADS)
def test_mixed_precision_stays_close_to_float64_on_a_long_utterance(kind):
    torch.manual_seed(0)
    head = HEADS[kind](30)
    frames, targets = torch.randn(150, DIM), [torch.randint(30, (n,)).tolist() for n in (25, 4)]
    results = []
    for dtype in (torch.float32, torch.float64):
        head.to(dtype).zero_grad()
        with torch.autocast("cpu", enabled=dtype == torch.float32):
            losses = negative_log_likelihoods(head, frames.to(dtype), [120, 30], targets)
        losses.sum().backward()
        results.append((losses, torch.cat([p.grad.flatten() for p in head.parameters()])))
    (losses, grads), (exact_losses, exact_grads) = results
    torch.testing.assert_close(losses.double(), exact_losses, rtol=2e-3, atol=0)
    assert (grads - exact_grads).norm() < 0.03 * exact_grads.norm()


class LargestTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        sizes = [leaf.numel() for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        self.elements = max([self.elements, *sizes])
        return result


@pytest.mark.parametrize("kind", ["rnnt", "tdt"])
def test_no_tensor_holds_even_one_utterances_logits(kind):
    frame_count, token_count, vocabulary = 100, 50, 1000
    head = HEADS[kind](vocabulary)
    frames, targets = torch.randn(2 * frame_count, DIM), [list(range(token_count))] * 2
    with LargestTensor() as largest:
        negative_log_likelihoods(head, frames, [frame_count] * 2, targets).sum().backward()
    assert 0 < largest.elements < frame_count * token_count * vocabulary / 4
