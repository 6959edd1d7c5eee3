"""How far the sweep has come, in one file, so that a resumed run need not climb again."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from synthformer.models.config import SpeechConfig
from synthformer.nn import Layout, MixingBranch
from synthformer.training.checkpoint import read_state, write_state
from synthformer.training.distillation.imitation import build_branch
from synthformer.training.distillation.sweep import Activations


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
        write_state(path, contents, tensors)

    @classmethod
    def load(cls, path: Path, config: SpeechConfig, device: torch.device) -> "Snapshot":
        with read_state(path) as (contents, get_tensor):
            snapshot = cls([], contents["layer"])
            for number, (lengths, held_out) in enumerate(contents["packs"]):
                frames = get_tensor(f"pack/{number}").to(device, copy=True)
                snapshot.packs.append(Activations(Layout.packed(lengths, device), held_out, frames))
            for layer in contents["branches"]:
                branch = snapshot.branches[layer] = build_branch(config).to(device)
                for name, weight in branch.state_dict(prefix=f"branch/{layer}/").items():
                    weight.copy_(get_tensor(name))
        return snapshot
