"""Searches that turn encoder frames into tokens."""
