"""Scoring a recognizer on labelled speech."""
