"""Searches that turn encoder frames into tokens."""

WIDEST_BEAM = 64
