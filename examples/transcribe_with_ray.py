"""Transcribe a manifest on a Ray cluster, to one JSON line for each of its rows.

python examples/transcribe_with_ray.py calls.jsonl transcripts.jsonl --workers 20 --cpus 8
"""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray

import synthformer
from synthformer.checkpoints.speech import SpeechCheckpoint
from synthformer.recognition.loading import DEFAULT_MODEL
from synthformer.text.data import Utterance, read_data


class Transcriber:
    """Ray builds one for each worker, and calls it with batch after batch."""

    def __init__(self, model: str, threads: int) -> None:
        self.recognizer = synthformer.load(model, threads=threads)
        print(f"Loaded {model} on node {ray.get_runtime_context().get_node_id()[:8]}.")

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        clips = [
            synthformer.Clip(Path(path), float(offset), float(duration) or None)
            for path, offset, duration in zip(
                batch["path"], batch["offset"], batch["duration"], strict=True
            )
        ]
        # An unreadable file gives its error in place of a transcript, and the rest go on.
        results = self.recognizer.transcribe_each(clips)
        return {"row": batch["row"], "result": [json.dumps(fields_of(one)) for one in results]}


def fields_of(result: synthformer.Transcript | synthformer.AudioError) -> dict[str, Any]:
    if isinstance(result, synthformer.AudioError):
        return {"error": str(result)}
    fields = result.to_dict()
    del fields["duration"]
    return {"pred_text": fields.pop("text"), **fields}


def transcribe(utterances: list[Utterance], options: argparse.Namespace) -> Iterator[dict]:
    """Each row with its result, as they finish. Only paths travel: workers read their audio."""
    clips = (utterance.clip for utterance in utterances)
    items = [
        {
            "row": row,
            "path": str(Path(clip.path).absolute()),
            "offset": clip.offset,
            "duration": clip.duration or 0.0,
        }
        for row, clip in enumerate(clips)
    ]
    # A few batches a worker at least, so that none stands idle while another has a long one.
    batch_size = min(options.batch_size, math.ceil(len(items) / (4 * options.workers)))
    dataset = ray.data.from_items(items, override_num_blocks=math.ceil(len(items) / batch_size))
    results = dataset.map_batches(
        Transcriber,
        fn_constructor_args=(options.model, options.cpus),
        compute=ray.data.ActorPoolStrategy(size=options.workers),
        batch_size=None,
        num_cpus=options.cpus,
        num_gpus=options.gpus,
    )
    for done in results.iter_rows():
        given = utterances[done["row"]].fields
        yield {**{k: v for k, v in given.items() if k != "error"}, **json.loads(done["result"])}


def connect(options: argparse.Namespace) -> None:
    ray.init(address=options.address)
    # Ray would wait for ever for a worker that no node can hold.
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not any(n.get("CPU", 0) >= options.cpus and n.get("GPU", 0) >= options.gpus for n in nodes):
        print("No node has room for a worker yet: waiting for one to join.", file=sys.stderr)


def run(options: argparse.Namespace) -> None:
    if options.output.exists():
        raise synthformer.OptionError(f"{options.output} exists, and is never overwritten.")
    bad_rows: list[str] = []
    utterances = read_data(options.data, labelled=False, on_bad_row=bad_rows.append)
    SpeechCheckpoint.open(options.model)  # a wrong name fails here, and not on every worker
    if Path(options.model).is_dir():
        options.model = str(Path(options.model).absolute())
    connect(options)
    failed = len(bad_rows)
    with options.output.open("x", encoding="utf-8", errors="backslashreplace", buffering=1) as file:
        for message in bad_rows:
            print(json.dumps({"error": message}, ensure_ascii=False), file=file)
        for record in transcribe(utterances, options):
            print(json.dumps(record, ensure_ascii=False), file=file)
            failed += "error" in record
    print(f"{failed} of {len(utterances) + len(bad_rows)} rows failed.", file=sys.stderr)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a manifest, a table or a folder of audio")
    parser.add_argument("output", type=Path, help="a new JSON Lines file")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--address", default="auto", help="of a running cluster")
    parser.add_argument("--workers", type=positive, required=True)
    parser.add_argument("--cpus", type=positive, default=1, help="for each worker")
    parser.add_argument("--gpus", type=float, default=0, help="for each worker")
    parser.add_argument("--batch-size", type=positive, default=32, help="recordings a call")
    try:
        run(parser.parse_args())
    except (synthformer.SynthformerError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
