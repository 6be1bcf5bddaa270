"""An environment as files store it: with its paths relative to the file, so that a project can be copied or moved.

In memory an environment is `{"name": ..., "args": {...}}` with absolute paths. A file adds the key "relative", which
lists the arguments that are paths. Without that key, as in the first release's files, the paths are as they stand.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..runtime.files import StrPath, write_atomically
from ..runtime.policy import Policy
from .trust import state_folder

_RELATIVE = "relative"
_DIGESTED_BYTES = 2**20  # of each file


def _split(text: str) -> tuple[str, str]:
    """The path in `file.py:name` or in a plain path, and what follows it."""
    source, colon, name = text.rpartition(":")
    return (source, colon + name) if source.endswith(".py") else (text, "")


def _is_script(value: Any) -> bool:
    return isinstance(value, str) and bool(_split(value)[1])


def _is_absolute_path(value: Any) -> bool:
    """Text such as /dev/ttyUSB0 or /cmd_vel looks like a path, but is no part of a project."""
    if not isinstance(value, str) or not os.path.isabs(value):
        return False
    return _is_script(value) or os.path.isfile(value) or os.path.isdir(value)


def _paths(env: dict[str, Any], keys: list[str]) -> Iterator[str]:
    if _is_script(env.get("name")):
        yield _split(env["name"])[0]
    for key in keys:
        yield _split(env["args"][key])[0]


def _with_paths(env: dict[str, Any], keys: list[str], change: Callable[[str], str]) -> dict[str, Any]:
    def changed(text: str) -> str:
        path, rest = _split(text)
        return change(path) + rest

    result = {key: value for key, value in env.items() if key != _RELATIVE}
    if _is_script(env.get("name")):
        result["name"] = changed(env["name"])
    if keys:
        result["args"] = env["args"] | {key: changed(env["args"][key]) for key in keys}
    return result


def _path_keys(env: dict[str, Any]) -> list[str]:
    args = env.get("args")
    return [key for key, value in args.items() if _is_absolute_path(value)] if isinstance(args, dict) else []


def _portable_path(path: str, start: str) -> str:
    """With forward slashes, so that a project from Windows also opens on a Pi."""
    try:
        return Path(os.path.relpath(os.path.realpath(path), start)).as_posix()
    except ValueError:  # it is on another drive
        return path


def _relative_to(env: dict[str, Any], keys: list[str], folder: StrPath) -> dict[str, Any]:
    start = os.path.realpath(folder)
    return _with_paths(env, keys, lambda path: _portable_path(path, start))


def _seen_from(env: dict[str, Any], keys: list[str], folder: StrPath) -> dict[str, Any]:
    start = os.path.realpath(folder)
    return _with_paths(env, keys, lambda path: os.path.normpath(os.path.join(start, path)))


def _exists(env: dict[str, Any], keys: list[str]) -> bool:
    return all(os.path.exists(path) for path in _paths(env, keys))


def _digest(paths: Iterator[str]) -> str:
    """Tells apart the many projects whose task is `../../task.py`."""
    digest = hashlib.sha256()
    for path in filter(os.path.isfile, paths):
        with suppress(OSError), open(path, "rb") as file:
            digest.update(file.read(_DIGESTED_BYTES))
    return digest.hexdigest()[:12]


def _origin_record(stored: dict[str, Any], keys: list[str]) -> Path:
    """The file, in the user's own state, that holds the folder which these paths were last made relative to."""
    identity = json.dumps([list(_paths(stored, keys)), str(stored[_RELATIVE].get("digest"))])
    return state_folder() / "origins" / hashlib.sha256(identity.encode()).hexdigest()


def relative_env(env: Any, folder: StrPath) -> Any:
    """What a file in `folder` is to store for `env`."""
    if not isinstance(env, dict) or _RELATIVE in env:
        return env
    keys = _path_keys(env)
    if not (keys or _is_script(env.get("name"))):
        return env
    stored = _relative_to(env, keys, folder)
    stored[_RELATIVE] = {"args": keys, "digest": _digest(_paths(env, keys))}
    with suppress(OSError):  # with a read-only home, a file that is moved by itself needs --env
        record = _origin_record(stored, keys)
        record.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(record, os.fsencode(os.path.realpath(folder)))
    return stored


def _listed_keys(stored: dict[str, Any]) -> list[str]:
    args, listed = stored.get("args"), stored[_RELATIVE].get("args")
    if not isinstance(args, dict) or not isinstance(listed, list):
        return []
    return [key for key, value in args.items() if key in listed and isinstance(value, str)]


def absolute_env(stored: Any, folder: StrPath | None) -> Any:
    """The environment that a file in `folder` stores. No code is run, or trusted, by this.

    A file that was moved without its task is taken as lying where it was written, if that was on this machine.
    """
    if not isinstance(stored, dict) or not isinstance(stored.get(_RELATIVE), dict):
        return stored
    keys = _listed_keys(stored)
    beside = _seen_from(stored, keys, folder or os.curdir)
    if folder is not None and _exists(beside, keys):
        return beside
    with suppress(OSError, ValueError):
        at_origin = _seen_from(stored, keys, os.fsdecode(_origin_record(stored, keys).read_bytes()))
        if _exists(at_origin, keys):
            return at_origin
    return beside


def policy_env(policy: Policy) -> Any:
    """The environment that a policy was exported for, or None."""
    return absolute_env(policy.model.meta.get("env"), policy.folder)


def moved_env(env: dict[str, Any], written_in: Any, folder: StrPath) -> dict[str, Any]:
    """For a file that keeps absolute paths and the folder that it was written in: the paths as seen from `folder`."""
    if not isinstance(written_in, str) or not written_in.isprintable():
        return env
    if _is_script(env.get("name")) and not os.path.isabs(env["name"]):  # the user has written another
        return env
    keys = _path_keys(env)
    moved = _seen_from(_relative_to(env, keys, written_in), keys, folder)
    return moved if _exists(moved, keys) else env
