"""Continue a text with a language model, a byte at a time."""

import codecs
from collections.abc import Iterator
from itertools import chain, islice

import torch
from torch import Tensor

from synthformer.models.language import LINE_BREAK, LanguageModel, encode
from synthformer.nn import StreamState
from synthformer.nn.checks import check_not_negative


def generate(
    model: LanguageModel,
    prompt: str = "",
    *,
    length: int = 500,
    temperature: float = 0.8,
    seed: int | None = None,
) -> Iterator[str]:
    """Yield the `length` characters that follow `prompt`. Temperature 0 takes the likeliest."""
    check_not_negative(length=length, temperature=temperature)
    generator = torch.Generator()
    generator.manual_seed(generator.seed() if seed is None else seed % 2**64)
    sampled = _sample_bytes(model, encode(prompt), temperature, generator)
    return islice(chain.from_iterable(codecs.iterdecode(sampled, "utf-8", "replace")), length)


@torch.inference_mode()
def _sample_bytes(
    model: LanguageModel, prompt: bytes, temperature: float, generator: torch.Generator
) -> Iterator[bytes]:
    history = bytearray(LINE_BREAK + prompt)
    window = None
    while True:
        start = model.window_start(len(history) - 1)
        if start == window:
            unread = history[-1:]
        else:
            # Positions are absolute, so the cache cannot slide: the new window is read afresh.
            window, state, unread = start, StreamState(), history[start:]
        tokens = torch.tensor([list(unread)], device=model.tokens.weight.device)
        history.append(_choose(model(tokens, state)[0, -1].cpu(), temperature, generator))
        yield bytes(history[-1:])


def _choose(logits: Tensor, temperature: float, generator: torch.Generator) -> int:
    if temperature == 0:
        return int(logits.argmax())
    probabilities = ((logits.double() - logits.max()) / temperature).softmax(0)
    return int(torch.multinomial(probabilities, 1, generator=generator))
