"""Tokenizers, data tables, error rates and subtitles."""
