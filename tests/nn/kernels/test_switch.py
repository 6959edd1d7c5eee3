import pytest
import torch

from synthformer.errors import OptionError
from synthformer.nn import kernels


def test_kernels_run_only_on_request_and_where_they_can(monkeypatch):
    x = torch.zeros(1)
    monkeypatch.setattr(kernels, "find_spec", lambda name: name)
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.delenv(kernels.SWITCH, raising=False)
    assert not kernels.wanted(x)
    monkeypatch.setenv(kernels.SWITCH, "1")
    assert kernels.wanted(x)
    assert not kernels.wanted(x.double())
    monkeypatch.delenv("TRITON_INTERPRET")
    assert not kernels.wanted(x)


def test_asking_for_kernels_without_triton_says_so(monkeypatch):
    monkeypatch.setattr(kernels, "find_spec", lambda name: None)
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setenv(kernels.SWITCH, "1")
    with pytest.raises(OptionError, match="SYNTHFORMER_TRITON=1 needs Triton"):
        kernels.wanted(torch.zeros(1))
