"""The one matrix product of every layer."""

from torch import nn


class Linear(nn.Linear):
    """`torch.nn.Linear`, with the same parameters and result."""
