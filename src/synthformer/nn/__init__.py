"""Conformer and Synthesizer layers."""
