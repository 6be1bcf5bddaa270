"""Which environment to make, in a form that files can store and workers can receive."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from ..runtime.errors import InputError
from . import trust
from .user_code import absolute_reference, split_reference

DEFAULT_ENV = "InvertedPendulum-v5"


@dataclass(frozen=True)
class EnvSpec:
    name: str  # a Gymnasium id, module:id or file.py:callable
    args: dict[str, Any] = field(default_factory=dict)
    features: str = ""  # file.py:callable that turns an observation into the policy's inputs

    @classmethod
    def named_by_user(cls, name: str, args: Mapping[str, Any] | None = None, features: str = "") -> Self:
        """Naming a script or module is the user's consent to import it, now and when a file names it later."""
        try:
            json.dumps(args, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InputError(f"Environment arguments must be finite numbers, text, lists or dicts: {error}.") from None
        spec = cls(absolute_reference(name), dict(args or {}), absolute_reference(features))
        for source in spec._sources():
            trust.remember(source)
        return spec

    @classmethod
    def named_by_file(cls, data: Any) -> Self:
        match data:
            case {"name": str(name)} if isinstance(data.get("args", {}), dict):
                features = absolute_reference(str(data.get("features", "")))
                spec = cls(absolute_reference(name), data.get("args", {}), features)
            case _:
                raise InputError("The file does not say which environment it is for. Pass --env.")
        for source in spec._sources():
            if not trust.is_trusted(source):
                raise InputError(
                    f"The file names the code {source!r}, which you have not named before, so it was not imported.\n"
                    f"If you trust it, name it yourself, as in: --env {spec.name}"
                )
        return spec

    @property
    def label(self) -> str:
        """A short name for folders."""
        source, name = split_reference(self.name)
        stem = source.replace("\\", "/").rsplit("/", 1)[-1].removesuffix(".py") if source.endswith(".py") else name
        return "".join(character if character.isalnum() else "-" for character in stem)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value}

    def _sources(self) -> list[str]:
        return [source for source, _ in map(split_reference, (self.name, self.features)) if source]


def resolve_env(stored: Any, env: str | None = None, env_args: Mapping[str, Any] | None = None) -> EnvSpec:
    """The environment that the user names, or else the one that a file stores, with the user's arguments on top.

    The stored arguments stay in force when the user names the stored environment itself.
    """
    if env is None:
        spec = EnvSpec.named_by_file(stored)
    else:
        spec = EnvSpec.named_by_user(env)
        if isinstance(stored, dict) and stored.get("name") == spec.name:
            spec = EnvSpec.named_by_file(stored)
    return replace(spec, args=spec.args | dict(env_args or {}))
