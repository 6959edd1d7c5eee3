"""From samples to a transcript."""
