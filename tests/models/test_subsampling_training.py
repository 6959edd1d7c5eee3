import pytest
import torch

from synthformer.models import subsampling


@pytest.mark.parametrize("mel_bins", [16, 13])
@pytest.mark.parametrize("factor", [2, 4, 8])
def test_chunked_training_has_the_values_and_gradients_of_plain_convolutions(
    factor, mel_bins, monkeypatch
):
    torch.manual_seed(0)
    module = subsampling.Subsampling(mel_bins, 3, factor, 5).double()
    for parameter in module.parameters():
        parameter.data.normal_()
    features = [torch.randn(length, mel_bins, dtype=torch.float64) for length in (67, 2, 40)]
    results = []
    for training, chunk_values in [(True, 200), (False, 10**9)]:
        monkeypatch.setattr(subsampling, "CHUNK_VALUES", chunk_values)
        frames = module.train(training)(features)
        results.append([frames, *torch.autograd.grad(frames.sin().sum(), [*module.parameters()])])
    torch.testing.assert_close(*results)
