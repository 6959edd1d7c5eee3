"""Depthwise convolution along time, with channels last."""


from torch import Tensor
from torch.nn import functional as F

BLOCK = 32  # frames a row, in the product that gives the taps' gradient


def depthwise(x: Tensor, taps: Tensor, bias: Tensor | None, padding: int = 0) -> Tensor:
    """y[t] = Σ_k taps[:, 0, k] · x[t + k − padding] + bias, with zeros beyond both ends."""
    return _convolve(x, taps, bias, padding)


def _convolve(x: Tensor, taps: Tensor, bias: Tensor | None, padding: int) -> Tensor:
    # As a channels-last image, (batch, time, channels) needs no copy.
    image = x[:, None].permute(0, 3, 1, 2)
    result = F.conv2d(image, taps[:, :, None], bias, padding=(0, padding), groups=len(taps))
    return result.squeeze(2).transpose(1, 2)
