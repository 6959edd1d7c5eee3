"""Choose the device, and the arithmetic that it really has."""

import torch

from synthformer.errors import OptionError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OptionError(f"device={name!r} is not available here; try auto or cpu.") from error
    return device


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is several times slower than float32, so only instructions count."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    has_instructions = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return bool(has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported())
