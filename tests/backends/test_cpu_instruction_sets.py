"""The kernels' tests again, compiled as for other processors."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from synthformer.backends.cpu.compiling import FEATURES

PRODUCTS = ["test_cpu_products.py"]
PROCESSORS = {
    "AVX2": ("haswell", "+avx2,+fma", [*PRODUCTS, "test_cpu_branches.py"]),
    "AVX-VNNI": ("alderlake", "+avx2,+fma,+avxvnni", PRODUCTS),
    "AVX-512 with VNNI": ("icelake-server", "+avx2,+avx512f,+avx512bw,+avx512vnni", PRODUCTS),
    "AVX-512 without VNNI": ("skylake-avx512", "+avx2,+avx512f,+avx512bw", PRODUCTS),
    "portable": ("generic", "", PRODUCTS),
}


@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_kernels_are_right_with_fewer_instructions(processor):
    name, features, files = PROCESSORS[processor]
    if not FEATURES.issuperset(features.replace("+", " ").replace(",", "").split()):
        pytest.skip(f"this processor cannot run {processor}")
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *(str(Path(__file__).with_name(f)) for f in files)],
        env=os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
