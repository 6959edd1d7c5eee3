"""The published checkpoints, converted for other engines on first use."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports to its makers

MODELS = {"ctc": "nvidia/parakeet-ctc-0.6b", "tdt": "nvidia/parakeet-tdt-0.6b-v3"}


def transformers_model(head, dtype=torch.float32):
    model_class = getattr(transformers, f"ParakeetFor{head.upper()}")
    return model_class.from_pretrained(MODELS[head], dtype=dtype).eval()


class _Graph(torch.nn.Module):
    def __init__(self, model, function):
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs):
        return self.function(*inputs)


class _Pointwise(torch.nn.Module):
    """A 1×1 convolution as a matrix product, which the engines can run fast in int8."""

    def __init__(self, convolution):
        super().__init__()
        self.linear = _as_linear(convolution)

    def forward(self, x):
        return self.linear(x.transpose(1, 2)).transpose(1, 2)


def _as_linear(convolution):
    linear = torch.nn.Linear(convolution.in_channels, convolution.out_channels, device="meta")
    linear.weight, linear.bias = torch.nn.Parameter(convolution.weight[..., 0]), convolution.bias
    return linear


def graphs(head):
    """The encoder, and for TDT the predictor and the joint, each with example inputs."""
    model = transformers_model(head)
    for layer in model.encoder.layers:
        for name in ("pointwise_conv1", "pointwise_conv2"):
            setattr(layer.conv, name, _Pointwise(getattr(layer.conv, name)))
    if head == "ctc":
        model.ctc_head = _as_linear(model.ctc_head)
    top = model.ctc_head if head == "ctc" else model.encoder_projector
    features = torch.randn(1, 500, model.config.encoder_config.num_mel_bins)
    yield _Graph(model, lambda x: top(model.encoder(x).last_hidden_state)), {"features": features}
    if head == "tdt":
        decoder = model.decoder

        def predict(token, hidden, cell):
            output, state = decoder.lstm(decoder.embedding(token), (hidden, cell))
            return decoder.decoder_projector(output), *state

        hidden, cell = torch.zeros(2, decoder.lstm.num_layers, 1, decoder.lstm.hidden_size)
        token = torch.zeros(1, 1, dtype=torch.long)
        yield _Graph(decoder, predict), {"token": token, "hidden": hidden, "cell": cell}
        yield _Graph(model.joint, lambda x: model.joint.head(x.relu())), {"sum": hidden[:1]}


def onnx_files(head, folder):
    """The graphs, with matrix products and LSTM in int8, scaled by channel."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    def quantise(floats, path):
        kinds = ["MatMul", "LSTM"]
        quantize_dynamic(floats, path, kinds, per_channel=True, weight_type=QuantType.QInt8)

    names = ["encoder"] if head == "ctc" else ["encoder", "predictor", "joint"]
    return _converted(head, [Path(folder) / f"{head}-{name}.onnx" for name in names], quantise)


def openvino_file(head, folder, int8):
    """The encoder. Int8 is for its weights alone: calibrated activations quadruple the WER."""
    import nncf
    import openvino

    def convert(floats, path):
        model = openvino.Core().read_model(floats)
        model = nncf.compress_weights(model) if int8 else model
        openvino.save_model(model, path, compress_to_fp16=False)

    path = Path(folder) / f"{head}-encoder-{'int8' if int8 else 'float32'}.xml"
    return _converted(head, [path], convert)[0]


def _converted(head, paths, convert):
    if all(path.exists() for path in paths):
        return paths
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    for path, (graph, inputs) in zip(paths, graphs(head), strict=False):
        with TemporaryDirectory() as scratch, torch.no_grad():
            floats = str(Path(scratch) / "floats.onnx")
            torch.onnx.export(
                graph.eval(),
                tuple(inputs.values()),
                floats,
                input_names=list(inputs),
                dynamic_axes={"features": {1: "time"}} if "features" in inputs else None,
                dynamo=False,
            )
            convert(floats, path)
    return paths
