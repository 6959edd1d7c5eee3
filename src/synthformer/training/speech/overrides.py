"""Lay a TOML file, or a mapping of the same shape, over settings."""

import tomllib
from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from synthformer.errors import OptionError
from synthformer.text.plain import read_text

Settings = TypeVar("Settings")

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "a string"}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"{path} is not TOML: {error}.") from error


def override(settings: Settings, changes: Mapping[str, Any], table: str = "") -> Settings:
    """A copy of a dataclass, whose nested dataclasses are tables. Keys and types are checked."""
    types = get_type_hints(type(settings))
    values = {}
    for key, value in changes.items():
        if key not in types:
            raise OptionError(_unknown(key, table, settings))
        if not is_dataclass(types[key]):
            values[key] = _checked(f"{table}.{key}", value, types[key])
        elif isinstance(value, Mapping):
            values[key] = override(getattr(settings, key), value, key)
        else:
            raise OptionError(f"{key} is a table: write [{key}], with its keys below it.")
    return replace(settings, **values)  # type: ignore[type-var]


def _checked(name: str, value: Any, kind: Any) -> Any:
    if get_origin(kind) is tuple:
        if not isinstance(value, list | tuple):
            raise OptionError(f"{name}={value!r} must be a list.")
        return tuple(_checked(name, item, get_args(kind)[0]) for item in value)
    if get_origin(kind) is Literal:
        kind = str  # the dataclass checks which
    kind = (get_args(kind) or [kind])[0]  # TOML has no None
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    raise OptionError(f"{name}={value!r} must be {_TYPE_NAMES[kind]}.")


def _unknown(key: str, table: str, settings: Any) -> str:
    known = vars(settings)
    if table:
        close = get_close_matches(key, known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"Its keys are {', '.join(known)}."
        return f"[{table}] has no key {key}. {hint}"
    for name, section in known.items():
        if key in vars(section):
            return f"{key} belongs under [{name}]."
    return f"{key} is no setting. The tables are {', '.join(known)}."
