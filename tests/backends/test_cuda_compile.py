"""The fused branches' kernels compile for real cards, at the shape of Parakeet's layers."""

import os
import subprocess
import sys

import pytest
import torch
from layer_cases import needs_triton

KERNELS = ["_norm_and_residual", "_attend", "_gate_convolve_swish"]


@pytest.mark.triton
@needs_triton
def test_the_branches_compile_for_ampere_and_hopper(tmp_path):
    settings = {"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    environment = os.environ | settings | {"TRITON_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, __file__], env=environment, text=True)
    assert set(printed.split()) == {f"{name}:{sm}" for name in KERNELS for sm in (80, 90)}


if __name__ == "__main__":
    from nn.kernels.test_compile import Compiler
    from tiny_models import tiny_model

    from synthformer.backends.cuda import attention, convolution, loading, residual
    from synthformer.nn import Layout, kernels

    kernels.wanted = lambda *tensors: True
    for module, name in zip((residual, attention, convolution), KERNELS, strict=True):
        setattr(module, name, Compiler(getattr(module, name)))
    for dtype in (torch.float32, torch.bfloat16):
        model = tiny_model(dim=1024, heads=8, mixers=("attention",))
        encoder = loading.place(model, torch.device("cpu"), dtype).encoder
        encoder(torch.zeros(1, 9, 1024, dtype=dtype), Layout.packed([4, 5]))
