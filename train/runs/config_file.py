"""A run's config.json, and the settings files that users write in its likeness."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ...common.stored_env import moved_env
from ...runtime.files import StrPath, write_atomically
from ..settings.parsing import read_settings_file

CONFIG_FILE = "config.json"


@dataclass(frozen=True, kw_only=True)
class ConfigFile:
    """A task and its settings. They are checked where they are used, since flags may still replace them."""

    env: Any = None  # the task's name, with an absolute path
    env_args: Any = field(default_factory=dict)
    written_in: Any = None  # the run's folder at the time, by which a copied project finds its own task
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> Self:
        settings = read_settings_file(path)
        return cls(
            env=settings.pop("env", None),
            env_args=settings.pop("env_args", {}),
            written_in=settings.pop("written_in", None),
            settings=settings,
        )

    def to_json(self) -> dict[str, Any]:
        place = {} if self.written_in is None else {"written_in": self.written_in}
        return {"env": self.env, "env_args": self.env_args} | place | self.settings

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps(self.to_json(), indent=2) + "\n")


def task_and_settings(path: StrPath | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Of the file that --config names, if any. The task is as `resolve_env` takes it, and its name may be None."""
    if not path:
        return {"name": None, "args": {}}, {}
    file = ConfigFile.load(Path(path))
    return moved_env({"name": file.env, "args": file.env_args}, file.written_in, Path(path).parent), file.settings
