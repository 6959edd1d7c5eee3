"""The layers under `torch.compile`, `torch.export` and ONNX, at lengths they were not traced at."""

import pytest
import torch
from layer_cases import DIM, HEADS, MAX_LENGTH, build, disturb, every_layer, pad, utterances
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

from synthformer.nn import (
    MIXERS,
    ConformerBlock,
    Layout,
    Synthesizer,
    SynthesizerLayer,
    build_mixer,
)

BATCH, TIME = Dim("batch"), Dim("time", max=MAX_LENGTH)
SHAPES = ({0: BATCH, 1: TIME}, {0: BATCH, 1: TIME})
LENGTHS = ([9, 4, 0], [MAX_LENGTH, 50], [1])
CLOSE = {"atol": 1e-4, "rtol": 1e-4}


class Everything(nn.Module):
    """Every kind of layer in one graph, since each compilation takes seconds."""

    def __init__(self):
        super().__init__()
        options = {"max_length": MAX_LENGTH, "window": 3}
        self.mixture = build_mixer("+".join(MIXERS), DIM, HEADS, causal=True, **options)
        local = build_mixer("local", DIM, HEADS, summary=True, pools=2, **options)
        self.block = ConformerBlock(DIM, local, dropout=0)
        self.layer = SynthesizerLayer(MAX_LENGTH, MAX_LENGTH, DIM, DIM, HEADS, 2)

    def forward(self, x, mask):
        x = self.block(self.mixture(x, mask), mask)
        return self.layer(x, x, mask[:, None] & mask[:, :, None])


@pytest.fixture
def everything():
    torch.manual_seed(0)
    return disturb(Everything())


def example():
    return pad(utterances([13, 5]))


@every_layer
def test_export_keeps_batch_and_length_dynamic(case):
    layer = build(case, causal=case in ("random", "local-summary", "convolution-odd")).eval()
    exported = torch.export.export(layer, example(), dynamic_shapes=SHAPES).module()
    for lengths in LENGTHS:
        inputs = pad(utterances(lengths))
        assert_close(exported(*inputs), layer(*inputs), **CLOSE)


def test_the_token_model_exports_with_a_dynamic_length():
    model = Synthesizer(16, DIM, HEADS, 11, 1, torch.ones(16, 16).tril()).eval()
    shapes = ({0: BATCH, 1: Dim("time", max=16)},)
    exported = torch.export.export(model, (torch.randint(11, (2, 5)),), dynamic_shapes=shapes)
    for length in (3, 16):
        token_ids = torch.randint(11, (3, length))
        assert_close(exported.module()(token_ids), model(token_ids))


def test_training_compiles_to_one_graph(everything):
    x, mask = example()
    compiled = torch.compile(everything, fullgraph=True, backend="aot_eager")
    weights = list(everything.parameters())
    outputs = compiled(x, mask), everything(x, mask)
    assert_close(*outputs, **CLOSE)
    grads = [torch.autograd.grad(output.square().mean(), weights) for output in outputs]
    assert_close(*grads, **CLOSE)


def test_a_packed_batch_compiles_to_one_graph():
    encoder, lengths = build("encoder").eval(), [9, 4, 6]
    x = torch.randn(1, sum(lengths), DIM)
    compiled = torch.compile(encoder, fullgraph=True, backend="eager")
    assert_close(compiled(x, Layout.packed(lengths)), encoder(x, Layout.packed(lengths)), **CLOSE)


def test_onnx_runtime_gives_the_same_result(everything, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    path = tmp_path / "layers.onnx"
    torch.onnx.export(everything.eval(), example(), path, dynamic_shapes=SHAPES, verbose=False)
    session = onnxruntime.InferenceSession(path)
    for lengths in LENGTHS:
        x, mask = pad(utterances(lengths))
        (output,) = session.run(None, {"x": x.numpy(), "mask": mask.numpy()})
        assert_close(torch.from_numpy(output), everything(x, mask), **CLOSE)
