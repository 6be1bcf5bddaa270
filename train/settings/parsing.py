"""Turns a preset, a file and the user's settings into one checked Config."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from ...common.quantities import parse_count
from ...common.settings_files import read_settings
from ...runtime.errors import InputError, suggest
from ..presets import PRESETS
from .config import CONFIG_TYPES, Config

MAX_CONFIG_BYTES = 2**20

S = TypeVar("S", bound=msgspec.Struct)


def read_settings_file(path: Path) -> dict[str, Any]:
    """The settings in a TOML file, or in the config.json of a run."""
    settings = read_settings(path, MAX_CONFIG_BYTES)
    if not settings:
        warnings.warn(f"{path} holds no settings, so the defaults apply.", stacklevel=1)
    return settings


def _as_typed(value: Any, kind: inspect.Type) -> Any:
    """The value that a person means by `200k` for a count, or by `64,64` for a list."""
    if isinstance(kind, inspect.VarTupleType):
        items = re.findall(r"[^,\s()\[\]]+", str(value)) if isinstance(value, str | int) else value
        return [_as_typed(item, kind.item_type) for item in items] if isinstance(items, list | tuple) else value
    if isinstance(kind, inspect.IntType) and isinstance(value, str) and (count := parse_count(value)) is not None:
        return count
    return value


def _describe_refusal(error: Exception, settings: Mapping[str, Any], types: dict[str, inspect.Type]) -> str:
    """msgspec's message about a value, in the words of the settings."""
    reason, _, place = str(error).partition(" - at `$.")
    name = re.split(r"[`\[.]", place)[0]
    if isinstance(choices := types.get(name), inspect.LiteralType):
        reason = suggest(str(settings[name]), map(str, choices.values))
    reason = reason.replace("`", "")
    if not reason.endswith((".", "?")):
        reason += "."
    return f"The setting {name} cannot be {settings[name]!r}. {reason}" if name in settings else reason


def convert_settings(settings: Mapping[str, Any], kind: type[S], owner: str) -> S:
    """The settings as a checked `kind`. `owner` is what has them, for messages."""
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    types = {field.name: field.type for field in info.fields}
    for name in settings:
        if name not in types:
            raise InputError(f"{owner} has no setting {name!r}. {suggest(name, types)}")
    try:
        typed = {name: _as_typed(value, types[name]) for name, value in settings.items()}
        return msgspec.convert(typed, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(_describe_refusal(error, settings, types)) from None


def make_config(settings: Mapping[str, Any]) -> Config:
    """The Config of these settings. They may name a preset, whose values the others override."""
    settings = dict(settings)
    algo = str(settings.get("algo", "ppo"))
    if algo not in CONFIG_TYPES:
        raise InputError(f"There is no algorithm '{algo}'. {suggest(algo, CONFIG_TYPES)}")
    if (preset := settings.pop("preset", None)) is not None:
        if str(preset) not in PRESETS:
            raise InputError(f"There is no preset '{preset}'. {suggest(str(preset), PRESETS)}")
        if algo not in PRESETS[preset]:
            raise InputError(f"The preset {preset} is for {', '.join(PRESETS[preset])}, not {algo}. Drop one of them.")
    from_preset = PRESETS[preset][algo] if preset else {}
    config = convert_settings(from_preset | settings, CONFIG_TYPES[algo], f"The algorithm {algo}")
    if "prune_to" not in settings:  # a preset's chain goes on from whatever D the user starts at
        config = msgspec.structs.replace(config, prune_to=tuple(size for size in config.prune_to if size < config.D))
    return config


def settings_of(config: Config) -> dict[str, Any]:
    return msgspec.to_builtins(config)
