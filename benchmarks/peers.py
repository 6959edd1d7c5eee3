"""Other engines on the same checkpoints, each as a function from 16 kHz clips to texts."""

import os
import threading
from itertools import groupby

import numpy as np
import torch
import transformers
from peer_graphs import MODELS, graphs, onnx_files, openvino_file, transformers_model

from synthformer.hardware import thread_pool

CORES = len(os.sched_getaffinity(0))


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
    encoder = _session(onnx_files(head, folder)[0], CORES // workers)
    return _engine(head, folder, lambda x: encoder.run(None, {"features": x})[0], workers)


def openvino_engine(head, folder, int8=True):
    """OpenVINO, with a worker a core. Groups of 256 activations were the fastest."""
    path = openvino_file(head, folder, int8)
    import openvino

    settings = {"NUM_STREAMS": CORES, "INFERENCE_NUM_THREADS": CORES}
    settings |= {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "256"}
    model, own = openvino.Core().compile_model(path, "CPU", settings), threading.local()

    def encode(features):
        if not hasattr(own, "request"):
            own.request = model.create_infer_request()
        own.request.start_async(features)
        own.request.wait()
        return own.request.get_output_tensor().data.copy()

    return _engine(head, folder, encode, CORES)


def pytorch_engine(head, folder):
    """The transformers model with PyTorch's dynamic int8, and a worker a core."""
    quantisation = torch.ao.quantization
    encoder, _ = next(graphs(head))
    linear = {torch.nn.Linear: quantisation.per_channel_dynamic_qconfig}
    quantisation.quantize_dynamic(encoder, linear, inplace=True)
    encode = torch.inference_mode()(lambda x: encoder(torch.from_numpy(x)).numpy())
    return _engine(head, folder, encode, CORES)


def _session(path, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options)


def _engine(head, folder, encode, workers):
    """Features and a greedy search around `encode`. TDT's small graphs run in ONNX Runtime."""
    paths = onnx_files(head, folder)[1:] if head == "tdt" else []
    decoder = [_session(path, CORES // workers) for path in paths]
    processor = transformers.AutoProcessor.from_pretrained(MODELS[head])
    config = transformers.AutoConfig.from_pretrained(MODELS[head])
    blank = config.vocab_size - 1

    def transcribe_one(clip):
        features = processor.feature_extractor(clip, sampling_rate=16_000, return_tensors="np")
        features = features["input_features"][:, : len(clip) // 160]
        frames = encode(features)[0]
        if head == "ctc":
            ids = [token for token, _ in groupby(frames.argmax(-1).tolist()) if token != blank]
        else:
            ids = _greedy_tdt(frames, *decoder, config)
        return processor.tokenizer.backend_tokenizer.decode(ids)

    pool = thread_pool(workers, torch_threads=1)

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
