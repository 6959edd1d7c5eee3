"""Replace a trained model's attention with Synthesizer mixers, from unlabelled audio."""
