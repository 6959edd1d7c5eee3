"""Choose among a beam's texts with a language model."""

from collections.abc import Sequence
from dataclasses import dataclass

from synthformer.decoding.hypotheses import Hypothesis
from synthformer.decoding.text_scoring import log_probabilities
from synthformer.models.language import LanguageModel, encode
from synthformer.text.tokenizer import Tokenizer

WEIGHT = 0.15  # of the language model, beside the speech model's 1


@dataclass(frozen=True)
class Rescorer:
    model: LanguageModel
    tokenizer: Tokenizer

    def best(self, hypotheses: Sequence[Hypothesis]) -> Hypothesis:
        """`hypotheses` come best first."""
        by_text: dict[str, Hypothesis] = {}
        for hypothesis in hypotheses:
            by_text.setdefault(self.tokenizer.decode([t.id for t in hypothesis.tokens]), hypothesis)
        # Whether anything was said at all is for the speech model alone to say.
        if by_text.pop("", None) is hypotheses[0] or len(by_text) == 1:
            return hypotheses[0]
        scores = log_probabilities(self.model, list(by_text))
        sizes = [len(encode(text)) + 1 for text in by_text]
        # Every byte costs something, so the shortest text would win. Each byte is paid back what
        # these texts' bytes cost on average, which suits any language model and any script.
        usual = sum(scores) / sum(sizes)
        totals = [
            hypothesis.score + WEIGHT * (score - usual * size)
            for hypothesis, score, size in zip(by_text.values(), scores, sizes, strict=True)
        ]
        return list(by_text.values())[totals.index(max(totals))]
