"""How far the sweep has come, in one file, so that a resumed run need not climb again."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from synthformer.errors import ModelError
from synthformer.files import atomic_write
from synthformer.models.config import SpeechConfig
from synthformer.nn import Layout, MixingBranch
from synthformer.training.distillation.imitation import build_branch
from synthformer.training.distillation.sweep import Activations

FORMAT_VERSION = "1"


@dataclass
class Snapshot:
    packs: list[Activations]  # as they enter the block `layer`
    layer: int = 0
    branches: dict[int, MixingBranch] = field(default_factory=dict)  # the new ones, by layer

    def save(self, path: Path) -> None:
        tensors = {f"pack/{number}": pack.frames for number, pack in enumerate(self.packs)}
        for layer, branch in self.branches.items():
            tensors |= branch.state_dict(prefix=f"branch/{layer}/")
        contents = {
            "layer": self.layer,
            "branches": list(self.branches),
            "packs": [(pack.layout.lengths, pack.held_out) for pack in self.packs],
        }
        metadata = {"format_version": FORMAT_VERSION, "contents": json.dumps(contents)}
        with atomic_write(path) as draft:
            save_file(
                {name: value.contiguous() for name, value in tensors.items()}, draft, metadata
            )

    @classmethod
    def load(cls, path: Path, config: SpeechConfig, device: torch.device) -> "Snapshot":
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                # Copies, since the file will be replaced and the packs written to.
                tensors = {key: file.get_tensor(key).to(device, copy=True) for key in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise ModelError(f"{path} is damaged ({error}). Delete it to go on.") from error
        if (version := metadata.get("format_version")) != FORMAT_VERSION:
            raise ModelError(f"{path} has format {version}; this release reads {FORMAT_VERSION}.")
        contents = json.loads(metadata["contents"])
        snapshot = cls([], contents["layer"])
        for number, (lengths, held_out) in enumerate(contents["packs"]):
            layout = Layout.packed(lengths, device)
            snapshot.packs.append(Activations(layout, held_out, tensors[f"pack/{number}"]))
        for layer in contents["branches"]:
            branch = snapshot.branches[layer] = build_branch(config).to(device)
            branch.load_state_dict({k: tensors[f"branch/{layer}/{k}"] for k in branch.state_dict()})
        return snapshot
