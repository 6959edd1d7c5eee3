"""The part of a softmax that every mixer's kernel shares."""

import numpy as np

from synthformer.backends.cpu.compiling import subroutine
from synthformer.backends.cpu.memory import Floats
from synthformer.backends.cpu.scalars import exp, larger

STRIDE = 64  # softmax rows are padded to this, so that their loops have no scalar tail
HIDDEN = np.float32(-1e30)  # the logit of padding


@subroutine
def exponentiate(logits: Floats) -> np.float32:
    """Replace each logit by exp(logit − the largest), and return their sum."""
    peak, total = HIDDEN, np.float32(0)
    for index in range(len(logits)):
        peak = larger(peak, logits[index])
    for index in range(len(logits)):
        logits[index] = exp(logits[index] - peak)
        total += logits[index]
    return total
