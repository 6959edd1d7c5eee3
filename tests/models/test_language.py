import pytest
import torch
from tiny_language import ALL_MIXERS, tiny_language_model
from torch.testing import assert_close

from synthformer.checkpoints.language import load_language_model, save_language_model
from synthformer.errors import OptionError
from synthformer.nn import StreamState

TOKENS = torch.randint(256, (3, 8), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("mixer", ALL_MIXERS)
def test_cached_bytes_give_the_logits_of_one_pass(mixer):
    """The cached calls never get the later bytes, so this also shows that none is seen."""
    model, state = tiny_language_model(mixer), StreamState()
    pieces = [model(piece, state) for piece in TOKENS.split([3, 1, 1, 2, 1], dim=1)]
    assert_close(torch.cat(pieces, dim=1), model(TOKENS), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("mixer", ALL_MIXERS)
def test_saved_equals_loaded(tmp_path, mixer):
    model = tiny_language_model(mixer)
    save_language_model(tmp_path, model)
    assert_close(load_language_model(tmp_path)(TOKENS), model(TOKENS))


@pytest.mark.parametrize("mixer", ALL_MIXERS)
def test_every_weight_gets_a_gradient(mixer):
    model = tiny_language_model(mixer)
    model(TOKENS).square().sum().backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


def test_the_head_is_the_embedding():
    model = tiny_language_model()
    with torch.no_grad():
        model.tokens.weight[7] = 0
    assert model(TOKENS)[..., 7].eq(0).all()


def test_input_past_the_context_names_the_limit():
    model, state = tiny_language_model("attention"), StreamState()
    model(TOKENS, state)
    with pytest.raises(OptionError, match="context=8"):
        model(TOKENS[:, :1], state)
