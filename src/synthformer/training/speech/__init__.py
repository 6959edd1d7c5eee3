"""Training and fine-tuning speech models on labelled audio."""
