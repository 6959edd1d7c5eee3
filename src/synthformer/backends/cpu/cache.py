"""Quantised weights on disk: the tensors end to end, then a checksum.

The model supplies names and shapes, so loading is one read into aligned memory.
"""

import logging
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import platformdirs
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor

from synthformer.files import atomic_write

_ALIGNMENT = 64
_CHECKSUM_BYTES = 8

logger = logging.getLogger(__name__)


class WeightCache:
    """The one cache file of `source`. It is stale once `source` or `recipe` changes."""

    def __init__(self, source: Path, recipe: str) -> None:
        source = source.resolve()
        root = os.environ.get("SYNTHFORMER_CACHE") or platformdirs.user_cache_dir("synthformer")
        self.path = Path(root) / f"{xxhash.xxh3_64_hexdigest(os.fsencode(source))}.int8"
        status = source.stat()
        self._stamp = f"{status.st_size} {status.st_mtime_ns} {recipe}".encode()

    def read(self, like: Mapping[str, Tensor]) -> dict[str, Tensor] | None:
        """Tensors shaped as in `like`, or None if the file is absent, stale or damaged."""
        memory, tensors = _allocate(like)
        try:
            with self.path.open("rb") as file:
                file.readinto(memory.data)
                return tensors if file.read(_CHECKSUM_BYTES + 1) == self._checksum(memory) else None
        except OSError:
            return None

    def write(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Store `weights`, and return them as `read` would."""
        memory, tensors = _allocate(weights)
        for name, tensor in tensors.items():
            tensor.copy_(weights[name])
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(self.path) as draft, draft.open("wb") as file:
                file.writelines([memory.data, self._checksum(memory)])
        except OSError as error:
            logger.warning(
                "Cannot cache quantised weights in %s: %s.", self.path.parent, error.strerror
            )
        return tensors

    def _checksum(self, memory: NDArray[np.uint8]) -> bytes:
        checksum = xxhash.xxh3_64(self._stamp)
        checksum.update(memory.data)
        return checksum.digest()


def _allocate(like: Mapping[str, Tensor]) -> tuple[NDArray[np.uint8], dict[str, Tensor]]:
    sizes = [tensor.nbytes + -tensor.nbytes % _ALIGNMENT for tensor in like.values()]
    # NumPy asks for huge pages, which matters to kernels that sweep all of this for each pack.
    memory = np.empty(sum(sizes) + _ALIGNMENT, np.uint8)
    memory = memory[-memory.ctypes.data % _ALIGNMENT :][: sum(sizes)]
    parts = torch.from_numpy(memory).split(sizes)
    tensors = {}
    for (name, tensor), part in zip(like.items(), parts, strict=True):
        part[tensor.nbytes :] = 0
        tensors[name] = part[: tensor.nbytes].view(tensor.dtype).view(tensor.shape)
    return memory, tensors
