"""The kernels compile for real cards, with the arguments that the layers really pass."""

import os
import subprocess
import sys

import pytest
import torch
from layer_cases import needs_triton

SHARED_MEMORY = 99 * 1024  # the least that a block may have on Ampere and later
KERNELS = ["_depthwise_forward", "_swish_forward", "_swish_backward", "_depthwise_backward"]
KERNELS += ["_forward", "_backward"]


@pytest.mark.triton
@needs_triton
def test_every_kernel_compiles_for_ampere_and_hopper(tmp_path):
    # Another process, since Triton chooses between compiling and interpreting on import.
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    run = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.split() == [f"{name}:{sm}" for name in 2 * KERNELS for sm in (80, 90)]


class Compiler:
    """Stands in for a kernel, and compiles it instead of launching it."""

    def __init__(self, kernel):
        self.kernel = kernel

    def __getitem__(self, grid):
        return self.compile

    def compile(self, *arguments, **constants):
        import triton
        from triton.backends.compiler import GPUTarget
        from triton.runtime.jit import mangle_type

        types = dict(zip(self.kernel.arg_names, map(mangle_type, arguments), strict=False))
        signature = {name: types.get(name, "constexpr") for name in self.kernel.arg_names}
        source = triton.compiler.ASTSource(self.kernel, signature, constants)
        for sm in (80, 90):
            compiled = triton.compile(source, GPUTarget("cuda", sm, 32))
            assert compiled.asm["cubin"] and compiled.metadata.shared <= SHARED_MEMORY
            print(f"{self.kernel.__name__}:{sm}")


if __name__ == "__main__":
    from synthformer.nn import ConvolutionModule, build_mixer, kernels
    from synthformer.nn.kernels import convolution, local

    kernels.wanted = lambda *tensors: True
    for name in KERNELS:
        module = convolution if hasattr(convolution, name) else local
        setattr(module, name, Compiler(getattr(module, name)))
    for autocast in (False, True):
        for layer in (ConvolutionModule(128), build_mixer("local", 128, 2, summary=True)):
            with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
                output = layer(torch.randn(2, 9, 128))
            output.sum().backward()
