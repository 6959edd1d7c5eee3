"""Faster stand-ins for a model's branches, by device."""
