import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import torch
from synthformer.backends.cpu.attention import FusedAttention
from synthformer.backends.cpu.conversion import quantise
from synthformer.nn import Layout
from tiny_models import tiny_model

torch.manual_seed(0)
with torch.inference_mode():
    branch = FusedAttention(quantise(tiny_model("ctc", dim=272, heads=2)).encoder.blocks[0].mixing)
    print(branch(torch.randn(1, 300, 272), Layout.packed([300])).numpy().tobytes().hex())
"""


def test_a_kernel_gives_the_same_bits_fresh_and_from_its_cache(tmp_path):
    fresh, cached = (
        subprocess.check_output(
            [sys.executable, "-c", SCRIPT],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        )
        for _ in range(2)
    )
    assert any(tmp_path.rglob("*.nbc"))
    assert hash(fresh) == hash(cached)
