"""The speech model on a CUDA card: plain PyTorch by default, and Triton kernels on request."""
