"""Reads a file of settings that a user has typed: TOML, or JSON."""

import io
import json
import tomllib
from pathlib import Path
from typing import Any

from ..runtime.errors import InputError
from ..runtime.files import read_limited
from .syntax import describe_syntax_error


def read_settings(path: Path, max_bytes: int) -> dict[str, Any]:
    content = read_limited(path, max_bytes)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()  # with any line ending
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    try:
        settings = json.loads(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
    except (json.JSONDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"Cannot read {path}, {describe_syntax_error(error, text)}") from None
    except (ValueError, RecursionError) as error:  # a number too long, or lists too deep
        raise InputError(f"Cannot read {path}: {error}.") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold settings by name.")
    return settings
