"""The tuned CPU path: int8 products and fused Numba kernels."""
