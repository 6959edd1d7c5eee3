"""Model folders: our own format, and published Parakeet checkpoints."""
