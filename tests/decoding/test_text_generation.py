import pytest
import torch
from tiny_language import tiny_language_model

from synthformer.decoding.text_generation import generate
from synthformer.errors import OptionError


@pytest.mark.parametrize("prompt", ["", "To", "a prompt longer than the context"])
@pytest.mark.parametrize("mixer", ["dense", "local", "random+attention"])
def test_cached_generation_equals_a_full_pass_for_each_byte(mixer, prompt):
    model = tiny_language_model(mixer)
    data = bytearray(b"\n" + prompt.encode())
    for _ in range(60):
        seen = list(data)
        while len(seen) > 8:
            seen = seen[4:]
        data.append(int(model(torch.tensor([seen]))[0, -1].argmax()))
    expected = data[1 + len(prompt) :].decode(errors="replace")[:15]
    assert "".join(generate(model, prompt, length=15, temperature=0)) == expected


def test_only_a_new_window_is_read_more_than_a_byte_at_a_time():
    model, lengths = tiny_language_model(), []
    model.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1]))
    list(generate(model, "To", length=12, seed=0))
    assert lengths[:11] == [3, 1, 1, 1, 1, 1, 5, 1, 1, 1, 5]


def test_samples_follow_the_tempered_distribution():
    model = tiny_language_model()
    logits = torch.full((1, 1, 256), -1e9)
    logits[..., [ord("a"), ord("b")]] = torch.tensor([0.75, 0.25]).log()
    model.forward = lambda tokens, state: logits
    text = "".join(generate(model, length=2000, temperature=0.5, seed=0))
    assert text.count("a") / 2000 == pytest.approx(0.9, abs=0.02)


def test_a_seed_repeats_a_sample_and_no_seed_does_not():
    model = tiny_language_model()
    first, again, other, another = (
        "".join(generate(model, length=30, temperature=2, seed=seed)) for seed in (1, 1, None, None)
    )
    assert first == again
    assert len({first, other, another}) == 3


def test_the_caller_keeps_gradients_between_characters():
    characters = generate(tiny_language_model())
    next(characters)
    assert torch.is_grad_enabled()


@pytest.mark.parametrize("option", [{"length": -1}, {"temperature": -1}])
def test_a_bad_option_is_named_at_once(option):
    with pytest.raises(OptionError, match=next(iter(option))):
        generate(tiny_language_model(), **option)
