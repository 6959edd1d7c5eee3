import pytest
import torch
from layer_cases import DIM, HEADS, disturb
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from synthformer.errors import OptionError
from synthformer.nn import ConformerBlock, ConformerEncoder, ConvolutionModule, build_mixer


@pytest.mark.parametrize("convolution", [True, False])
def test_a_block_follows_the_papers_four_equations(convolution):
    mixer = build_mixer("attention", DIM, HEADS)
    block = disturb(ConformerBlock(DIM, mixer, convolution=convolution)).eval()
    start = torch.randn(2, 9, DIM)

    def feed_forward(f, x):
        return f.project(F.silu(f.expand(f.norm(x))))

    x = start + feed_forward(block.feed_forward_in, start) / 2
    x = x + mixer(block.mixing.norm(x))
    if convolution:
        x = x + ConvolutionModule.forward(block.convolution, x)
    assert_close(block(start), block.norm(x + feed_forward(block.feed_forward_out, x) / 2))


def test_each_layer_takes_its_own_mixer_named_or_home_made():
    class Echo(nn.Module):
        def forward(self, x, layout, state):
            return x

    encoder = ConformerEncoder(DIM, 3, HEADS, mixers=["local", "random", Echo], max_length=8)
    first, second, third = (block.mixing.mixer for block in encoder.blocks)
    assert (list(first.scorers), list(second.scorers), type(third)) == (["local"], ["random"], Echo)
    assert encoder(torch.randn(2, 8, DIM)).shape == (2, 8, DIM)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_replays_the_same_dropout(reentrant):
    encoder = ConformerEncoder(DIM, 1, HEADS, dropout=0.3)
    x, weights = torch.randn(2, 99, DIM, requires_grad=True), torch.randn(DIM)
    grads = []
    for run in (encoder, lambda x: checkpoint(encoder, x, use_reentrant=reentrant)):
        torch.manual_seed(0)
        (run(x) * weights).sum().backward()
        grads.append(x.grad)
        x.grad = None
    assert_close(*grads)


def test_per_example_gradients_come_from_vmap():
    encoder = disturb(ConformerEncoder(DIM, 2, HEADS, mixers=["attention", "local"])).eval()
    x = torch.randn(3, 1, 9, DIM)
    gradient = torch.func.grad(lambda x: encoder(x).square().sum())
    rows = x[:, 0].requires_grad_()
    (expected,) = torch.autograd.grad(encoder(rows).square().sum(), rows)
    assert_close(torch.vmap(gradient)(x)[:, 0], expected, atol=1e-4, rtol=1e-4)


def test_wrong_mixers_are_named():
    with pytest.raises(OptionError, match="mixers has 1 entries, and layers=2"):
        ConformerEncoder(DIM, 2, HEADS, mixers=["local"])
    with pytest.raises(OptionError, match="causal=True needs a mixer"):
        ConformerBlock(DIM, build_mixer("local", DIM, HEADS), causal=True)
