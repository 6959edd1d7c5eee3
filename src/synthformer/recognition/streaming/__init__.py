"""Live transcription: a gate, and then a sliding buffer or a causal model's cached state."""
