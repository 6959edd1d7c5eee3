"""Faults in what a user supplied. Each message is one line: the thing, the cause, the way out."""


class SynthformerError(Exception):
    """Bad input of any kind. The command line prints it without a traceback."""


class AudioError(SynthformerError):
    """A recording cannot be read."""


class ModelError(SynthformerError):
    """A model cannot be found or loaded."""


class DataError(SynthformerError):
    """A manifest, table, word list or text cannot be used."""


class OptionError(SynthformerError, ValueError):
    """An argument or setting has a value that cannot work."""
