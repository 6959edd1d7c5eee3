"""Other engines on the same checkpoints, each as a function from 16 kHz clips to texts."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
import transformers

MODELS = {"ctc": "nvidia/parakeet-ctc-0.6b", "tdt": "nvidia/parakeet-tdt-0.6b-v3"}
CORES = len(os.sched_getaffinity(0))


def transformers_model(head, dtype=torch.float32):
    model_class = getattr(transformers, f"ParakeetFor{head.upper()}")
    return model_class.from_pretrained(MODELS[head], dtype=dtype).eval()


def transformers_engine(head, dtype=torch.bfloat16, batch_size=4):
    """Batches of like length, on all the cores."""
    model = transformers_model(head, dtype)
    processor = transformers.AutoProcessor.from_pretrained(MODELS[head])

    @torch.inference_mode()
    def transcribe(clips):
        order, texts = sorted(range(len(clips)), key=lambda i: len(clips[i])), {}
        for start in range(0, len(clips), batch_size):
            batch = order[start : start + batch_size]
            inputs = processor([clips[i] for i in batch], sampling_rate=16_000).to(dtype=dtype)
            output = model.generate(**inputs)
            ids = output if head == "ctc" else output.sequences
            texts.update(
                zip(batch, processor.batch_decode(ids, skip_special_tokens=True), strict=True)
            )
        return [texts[i] for i in range(len(clips))]

    return transcribe


def onnx_engine(head, folder, workers=CORES):
    """ONNX Runtime in int8. With a worker a core, each makes single-threaded calls."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES // workers
    sessions = [onnxruntime.InferenceSession(path, options) for path in export(head, folder)]
    processor = transformers.AutoProcessor.from_pretrained(MODELS[head])
    config = transformers.AutoConfig.from_pretrained(MODELS[head])
    blank = config.vocab_size - 1

    def transcribe_one(clip):
        features = processor.feature_extractor(clip, sampling_rate=16_000, return_tensors="np")
        features = features["input_features"][:, : len(clip) // 160]
        frames = sessions[0].run(None, {"features": features})[0][0]
        if head == "ctc":
            ids = [token for token, _ in groupby(frames.argmax(-1).tolist()) if token != blank]
        else:
            ids = _greedy_tdt(frames, *sessions[1:], config)
        return processor.tokenizer.backend_tokenizer.decode(ids)

    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))

    def transcribe(clips):
        # Longest first, so that the workers finish together.
        order = sorted(range(len(clips)), key=lambda i: -len(clips[i]))
        texts = dict(zip(order, pool.map(transcribe_one, (clips[i] for i in order)), strict=True))
        return [texts[i] for i in range(len(clips))]

    return transcribe


def _greedy_tdt(frames, predictor, joint, config):
    blank = config.blank_token_id
    hidden = cell = np.zeros((config.num_decoder_layers, 1, config.decoder_hidden_size), np.float32)
    ids, time, token = [], 0, None
    while time < len(frames) and len(ids) < 10 * len(frames):
        if token != blank:
            inputs = {"token": np.array([ids[-1:] or [blank]]), "hidden": hidden, "cell": cell}
            prediction, hidden, cell = predictor.run(None, inputs)
        logits = joint.run(None, {"sum": prediction + frames[time]})[0][0, 0]
        token = int(logits[: blank + 1].argmax())
        ids += [token] * (token != blank)
        time += config.durations[logits[blank + 1 :].argmax()] or token == blank
    return ids


class _Graph(torch.nn.Module):
    def __init__(self, model, function):
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs):
        return self.function(*inputs)


class _Pointwise(torch.nn.Linear):
    """A 1×1 convolution as a matrix product, which ONNX Runtime can run fast in int8."""

    def forward(self, x):
        return super().forward(x.transpose(1, 2)).transpose(1, 2)


def export(head, folder):
    """The int8 graphs (per channel, matrix products and LSTM only), made on first use."""
    names = ["encoder"] if head == "ctc" else ["encoder", "predictor", "joint"]
    paths = [Path(folder) / f"{head}-{name}.onnx" for name in names]
    if not all(path.exists() for path in paths):
        for path, graph in zip(paths, _graphs(head), strict=True):
            _export_int8(path, *graph)
    return paths


def _graphs(head):
    model = transformers_model(head)
    for layer in model.encoder.layers:
        for name in ("pointwise_conv1", "pointwise_conv2"):
            convolution = getattr(layer.conv, name)
            linear = _Pointwise(1, 1)
            linear.weight = torch.nn.Parameter(convolution.weight[..., 0])
            linear.bias = convolution.bias
            setattr(layer.conv, name, linear)
    top = model.ctc_head if head == "ctc" else model.encoder_projector
    if head == "ctc":
        linear = torch.nn.Linear(1, 1)
        linear.weight, linear.bias = torch.nn.Parameter(top.weight[..., 0]), top.bias
        model.ctc_head = top = linear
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


def _export_int8(path, graph, inputs):
    from tempfile import TemporaryDirectory

    from onnxruntime.quantization import QuantType, quantize_dynamic

    path.parent.mkdir(parents=True, exist_ok=True)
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
        quantize_dynamic(
            floats,
            path,
            op_types_to_quantize=["MatMul", "LSTM"],
            per_channel=True,
            weight_type=QuantType.QInt8,
        )
