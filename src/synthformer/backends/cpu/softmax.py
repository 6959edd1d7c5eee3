"""The part of a softmax that every mixer's kernel shares."""

import numpy as np

from synthformer.backends.cpu.compiling import inlined
from synthformer.backends.cpu.memory import Floats
from synthformer.backends.cpu.scalars import exp, larger
from synthformer.backends.cpu.sums import total

STRIDE = 64  # softmax rows are padded to this, so that their loops have no scalar tail
HIDDEN = np.float32(-1e30)  # the logit of padding


@inlined
def exponentiate(logits: Floats) -> np.float32:
    """Replace each logit by exp(logit − the largest), and return their sum."""
    peak = HIDDEN
    for index in range(len(logits)):
        peak = larger(peak, logits[index])
    for index in range(len(logits)):
        logits[index] = exp(logits[index] - peak)
    return total(logits)
