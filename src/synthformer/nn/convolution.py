"""The Conformer's convolution module (Gulati et al., 2020, figure 2)."""

from typing import Any, Literal

from torch import Tensor, nn
from torch.nn import functional as F

from synthformer.errors import OptionError
from synthformer.nn import kernels
from synthformer.nn.batch_norm import MaskedBatchNorm
from synthformer.nn.checks import check_positive
from synthformer.nn.depthwise import depthwise
from synthformer.nn.dropout import Dropout
from synthformer.nn.layout import Layout
from synthformer.nn.linear import Linear
from synthformer.nn.sequence import SequenceLayer
from synthformer.nn.state import StreamState, with_context

NormKind = Literal["batch", "layer"]


class ConvolutionModule(SequenceLayer):
    """LayerNorm, pointwise, GLU, depthwise, BatchNorm, Swish, pointwise, dropout.

    The caller adds the residual. An even kernel sees one frame more ahead than behind.
    `norm` is "batch" by default, and "layer" when `causal`: batch statistics see the future.
    """

    def __init__(
        self,
        d_model: int,
        kernel_size: int = 32,
        dropout: float = 0.1,
        *,
        norm: NormKind | None = None,
        causal: bool = False,
    ) -> None:
        super().__init__(d_model, causal)
        check_positive(d_model=d_model, kernel_size=kernel_size)
        norm = norm or ("layer" if causal else "batch")
        if norm not in ("batch", "layer"):
            raise OptionError(f"norm={norm!r} is neither 'batch' nor 'layer'.")
        self.before = kernel_size - 1 if causal else (kernel_size - 1) // 2
        self.after = kernel_size - 1 - self.before
        self.norm = nn.LayerNorm(d_model)
        self.pw_conv1 = Linear(d_model, 2 * d_model)
        padding = "valid" if causal else "same"
        self.dw_conv = nn.Conv1d(d_model, d_model, kernel_size, padding=padding, groups=d_model)
        self.bn = MaskedBatchNorm(d_model) if norm == "batch" else nn.LayerNorm(d_model)
        self.pw_conv2 = Linear(d_model, d_model)
        self.dropout = Dropout(dropout)
        self.register_load_state_dict_pre_hook(_squeeze_pointwise_weights)

    def _transform(self, x: Tensor, layout: Layout, state: StreamState | None) -> Tensor:
        x = self._middle(self.pw_conv1(self.norm(x)), layout, state)
        return self.dropout(self.pw_conv2(x))

    def _middle(self, x: Tensor, layout: Layout, state: StreamState | None) -> Tensor:
        """GLU, depthwise, norm and Swish."""
        if state is None and kernels.wanted(x, self.dw_conv.weight):
            from synthformer.nn.kernels.convolution import middle

            return middle(x, layout, self.dw_conv, self.before, self.bn)
        x, taps, bias = F.glu(x), self.dw_conv.weight, self.dw_conv.bias
        assert bias is not None
        if not isinstance(self.bn, MaskedBatchNorm):
            x = self._depthwise(x, taps, bias, layout, state)
            x = self.bn(x.flatten(0, 1)).view_as(x)
        elif self.bn.training:
            x = self.bn(self._depthwise(x, taps, bias, layout, state), layout.mask)
        else:
            scale, shift = self.bn.scale_and_shift(bias, self.bn.running_mean, self.bn.running_var)
            x = self._depthwise(x, taps * scale[:, None, None], shift, layout, state)
        return F.silu(x, inplace=not x.requires_grad)

    def _depthwise(
        self,
        x: Tensor,
        taps: Tensor,
        bias: Tensor,
        layout: Layout,
        state: StreamState | None,
    ) -> Tensor:
        gap = max(self.before, self.after)
        x = layout.spread(x, gap)
        if self.causal:
            x = with_context(x, (self.before, 0), state, (self, "gated"))
        elif self.after > self.before:  # A zero tap centres it, so x needs no padded copy.
            taps = F.pad(taps, (1, 0))
        return layout.unspread(depthwise(x, taps, bias, self.after), gap)


def _squeeze_pointwise_weights(
    _: nn.Module, weights: dict[str, Any], prefix: str, *__: Any
) -> None:
    """Accept the (out, in, 1) weights of a module whose pointwise steps are `Conv1d`."""
    for key in (f"{prefix}pw_conv1.weight", f"{prefix}pw_conv2.weight"):
        if key in weights and weights[key].dim() == 3:
            weights[key] = weights[key].squeeze(2)
