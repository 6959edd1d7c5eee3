"""The one dropout of every layer."""

from torch import nn


class Dropout(nn.Dropout):
    """`torch.nn.Dropout`."""
