"""Each mixer against its formula, written as plain loops."""

import math

import pytest
import torch
from layer_cases import DIM, HEADS, MAX_LENGTH, both_directions, build, every_mixer, pad, utterances
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from synthformer.errors import OptionError
from synthformer.nn import Layout, Mixer, Scorer, StreamState, build_mixer
from synthformer.nn.mixers.attention import offsets_to_columns

WIDTH = DIM // HEADS


def head(vector, h):
    return vector.view(HEADS, -1)[h]


def affine(linear, vector):
    return linear.weight @ vector + linear.bias


def attention(s, x, h, i, j):
    query = head(affine(s.query_key, x[i])[:DIM], h)
    key = head(affine(s.query_key, x[j])[DIM:], h)
    angles = [(i - j) / 10000 ** (k / DIM) for k in range(0, DIM, 2)]
    wave = x.new_tensor([f(angle) for angle in angles for f in (math.sin, math.cos)])
    position = head(affine(s.position, wave), h)
    logit = (query + s.content_bias[h]) @ key + (query + s.position_bias[h]) @ position
    return logit / math.sqrt(WIDTH)


def predicted(s, second, x, h, i):
    return second.weight[h] @ head(affine(s.hidden, x[i]).relu(), h) + second.bias[h]


def factorized_dense(s, x, h, i, j):
    return torch.outer(predicted(s, s.coarse, x, h, i), predicted(s, s.fine, x, h, i)).flatten()[j]


def per_position(s, x, h, i, j):
    row = s.second[h, i] @ F.gelu(s.first[h, i] @ head(x[i], h))
    return row[j] if s.expansion is None else row @ s.expansion[h, :, j]


def local_slots(s, x, h, i):
    return head(affine(s.slots, affine(s.hidden, x[i]).relu()), h)


def window(s, i, causal):
    first = i - (s.window - 1 if causal else (s.window - 1) // 2)
    return range(first, first + s.window)


FORMULAS = {
    "attention": attention,
    "dense": lambda s, x, h, i, j: predicted(s, s.columns, x, h, i)[j],
    "random": lambda s, x, h, i, j: s.matrix[h, i, j],
    "fixed": lambda s, x, h, i, j: s.matrix[h, i, j],
    "factorized-dense": factorized_dense,
    "factorized-random": lambda s, x, h, i, j: s.rows[h, i] @ s.columns[h, j],
    "per-position": per_position,
}


def logit(mixer, x, h, i, j):
    total = x.new_zeros(())
    for index, (name, s) in enumerate(mixer.scorers.items()):
        share = 1 if mixer.mixture is None else mixer.mixture[:, h].softmax(0)[index]
        if name != "local":
            total = total + share * FORMULAS[name](s, x, h, i, j)
        elif j in (near := window(s, i, mixer.causal)):
            total = total + share * local_slots(s, x, h, i)[near.index(j)]
    return total


def by_loops(mixer, x, i):
    values = torch.stack([affine(mixer.values, frame) for frame in x])
    local = mixer.scorers["local"] if list(mixer.scorers) == ["local"] else None
    earlier_or_all = range(i + 1 if mixer.causal else len(x))
    seen = [j for j in earlier_or_all if local is None or j in window(local, i, mixer.causal)]
    heads = []
    for h in range(HEADS):
        logits = [logit(mixer, x, h, i, j) for j in seen]
        choices = [head(values[j], h) for j in seen]
        if local is not None and local.summary:
            logits.append(local_slots(local, x, h, i)[local.window])
            choices.append(head(values[earlier_or_all].mean(0), h))
        for pool in range(-local.pools if local else 0, 0):
            votes = [affine(local.pooling, affine(local.hidden, frame).relu()) for frame in x]
            shares = torch.stack([head(vote, h)[pool] for vote in votes]).softmax(0)
            logits.append(local_slots(local, x, h, i)[pool])
            choices.append(head(shares @ values, h))
        heads.append(torch.stack(logits).softmax(0) @ torch.stack(choices))
    return affine(mixer.output, torch.cat(heads))


@every_mixer
@both_directions
def test_a_mixer_equals_its_formula_in_values_and_gradients(case, causal):
    mixer = build(case, causal).double()
    x = torch.randn(37, DIM, dtype=torch.float64, requires_grad=True)
    frames = [0, 18, 32, 36]
    results = mixer(x[None])[0, frames], torch.stack([by_loops(mixer, x, i) for i in frames])
    assert_close(*results, atol=1e-5, rtol=0)  # the sinusoids are float32
    leaves = [x, *mixer.parameters()]
    grads = [torch.autograd.grad(result.square().sum(), leaves) for result in results]
    assert_close(*grads, atol=1e-4, rtol=0)


@every_mixer
@both_directions
@torch.no_grad()
def test_the_reported_weights_are_the_ones_used(case, causal):
    mixer = build(case, causal)
    x, mask = pad(utterances([20, 7]), value=3.0)
    weights = mixer.weights(x, mask)
    assert_close(weights.sum(3), mask[:, None].expand(-1, HEADS, -1).float())
    mixed = torch.einsum("bhij,bjhd->bihd", weights, mixer.values(x).unflatten(2, (HEADS, -1)))
    assert_close(mixer.output(mixed.flatten(2))[mask], mixer(x, mask)[mask])
    assert_close(mixer.weights(x[:1], Layout.packed([20])), weights[:1])


class Results(TorchDispatchMode):
    """The name and size of what each operator returns."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.sizes.append((operator.__name__, result.numel()))
        return result


@pytest.mark.parametrize("case", ["random", "fixed", "factorized-random", "random+fixed"])
@pytest.mark.parametrize(("causal", "padded"), [(False, False), (True, False), (True, True)])
def test_random_variants_take_one_softmax_for_the_batch(case, causal, padded):
    mixer = build(case, causal)
    x, mask = pad(utterances([100, 90, 80]), value=0)
    with Results() as results:
        mixer(x, mask if padded else None)
    assert max(size for name, size in results.sizes if "softmax" in name) == HEADS * 100 * 100
    assert max(size for _, size in results.sizes) < 3 * HEADS * 100 * 100


@pytest.mark.parametrize(("case", "causal"), [("local-summary", True), ("local-pools", False)])
def test_local_does_work_in_proportion_to_the_length(case, causal, monkeypatch):
    monkeypatch.setattr("synthformer.nn.linear.ONEDNN_HELPS", False)  # only one length would use it
    mixer = build(case, causal)

    def numbers_made(length):
        with Results() as results:
            mixer(torch.randn(1, length, DIM), torch.ones(1, length)).sum().backward()
        return sum(size for _, size in results.sizes)

    assert numbers_made(12_000) < 4.5 * numbers_made(3000)


@pytest.mark.parametrize("case", ["local-summary", "convolution"])
@torch.no_grad()
def test_a_stream_of_windowed_layers_costs_the_same_however_old(case):
    layer, state = build(case, causal=True).eval(), StreamState()
    costs = []
    for _ in range(6):
        with Results() as results:
            layer(torch.randn(1, 40, DIM), None, state)
        costs.append(sum(size for _, size in results.sizes))
    assert costs[-1] == costs[1]


@pytest.mark.parametrize("case", ["attention", "local", "local-even", "local-summary"])
@pytest.mark.parametrize("lengths", [[65], [64, 33, 0], [3, 50, 50, 1, 70]])
@both_directions
def test_a_long_input_gives_one_result_in_pieces_or_whole(case, lengths, causal, monkeypatch):
    mixer, rows = build(case, causal).double(), utterances(lengths, torch.float64)
    x, mask = pad([row.requires_grad_() for row in rows])

    def results():
        outputs = [mixer(x, mask), mixer(torch.cat(rows)[None], Layout.packed(lengths))]
        if causal:
            state = StreamState()
            chunks = zip(x.split(21, 1), mask.split(21, 1), strict=True)
            outputs += [mixer(chunk, real, state) for chunk, real in chunks]
        total = sum(output.sin().sum() for output in outputs)
        return outputs, torch.autograd.grad(total, [*rows, *mixer.parameters()], retain_graph=True)

    whole = results()
    monkeypatch.setattr("synthformer.nn.mixers.local.PIECE", 8)
    monkeypatch.setattr("synthformer.nn.mixers.attention.BLOCK_LOGITS", 1)
    monkeypatch.setattr("synthformer.nn.mixers.attention.FEWEST_BLOCK_ROWS", 6)
    assert_close(results(), whole)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (1, 0, 2, 3), (3, 2, 1, 0)])
def test_offsets_become_columns_however_they_lie_in_memory(order):
    by_offset = torch.randn(2, 3, 4, 9).permute(order).contiguous().permute(order)
    expected = torch.stack([by_offset[:, :, i, 3 - i : 9 - i] for i in range(4)], dim=2)
    assert torch.equal(offsets_to_columns(by_offset), expected)


def test_the_fixed_matrix_is_saved_but_not_trained():
    mixer = build("fixed")
    assert "scorers.fixed.matrix" in mixer.state_dict().keys() - dict(mixer.named_parameters())


def test_a_new_scorer_needs_only_logits():
    class Uniform(Scorer):
        def logits(self, features, time, past):
            return torch.zeros(HEADS, time, past + time)

    mixer, x = Mixer(DIM, HEADS, {"uniform": Uniform()}), torch.randn(2, 5, DIM)
    assert_close(mixer(x)[:, 0], mixer.output(mixer.values(x).mean(1)))


@pytest.mark.parametrize("case", ["dense", "fixed", "per-position", "dense+attention"])
def test_input_past_the_limit_is_refused_and_leaves_the_stream_usable(case):
    mixer, state = build(case, causal=True), StreamState()
    x = torch.randn(1, MAX_LENGTH + 1, DIM)
    message = f"161 positions, past the limit max_length={MAX_LENGTH}"
    for call in (mixer, mixer.weights):
        with pytest.raises(OptionError, match=message):
            call(x)
    mixer(x[:, :-2], None, state)
    with pytest.raises(OptionError, match=message):
        mixer(x[:, -2:], None, state)
    assert_close(mixer(x[:, -2:-1], None, state), mixer(x[:, :-1])[:, -1:])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("sparse", {}, "'sparse' is unknown; choose from attention, local"),
        ("local+", {}, "'' is unknown"),
        ("local+local", {}, "twice"),
        ("dense", {}, "needs max_length"),
        ("attention", {"heads": 5}, "dim=12 is not divisible by heads=5"),
        ("local", {"pools": 2, "causal": True}, "pools=2 would see the future"),
        ("local", {"pools": -1}, "pools=-1"),
        ("local", {"window": 0}, "window=0"),
        ("dense", {"max_length": 8, "hidden_dim": 7}, "hidden_dim=7 is not divisible"),
        ("local+attention", {"summary": True}, "summary=True is for local alone"),
    ],
)
def test_a_wrong_option_is_named(name, options, message):
    with pytest.raises(OptionError, match=message):
        build_mixer(name, **{"dim": DIM, "heads": HEADS} | options)
