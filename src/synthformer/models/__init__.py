"""Whole models, in plain PyTorch: the speech model and the language model."""
