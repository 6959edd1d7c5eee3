"""Data, losses and the one training loop."""
