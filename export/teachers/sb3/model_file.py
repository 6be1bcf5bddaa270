"""The zip that a model's `save` writes: its attributes, its spaces and its weights."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ....common.archives import Archive
from ....runtime.errors import InputError
from ..inert_pickle import read_pickle
from ..torch_file import StateDict


@dataclass(frozen=True)
class ModelFile:
    """A saved model. Use it inside `reading_foreign`, which reports what it lacks."""

    path: Path
    attributes: dict[str, Any]  # as JSON has them
    weights: StateDict

    @classmethod
    def open(cls, path: Path) -> Self:
        archive = Archive.open(path)
        folder = archive.folder_of("policy.pth")  # a model that was unpacked and zipped again has one
        attributes = json.loads(archive.read(f"{folder}data"))
        return cls(path, attributes, StateDict.from_bytes(archive.read(f"{folder}policy.pth")))

    def attribute(self, name: str) -> Any:
        """The library keeps a value as JSON where it can, and otherwise as a pickle."""
        value = self.attributes.get(name)
        if isinstance(value, dict) and ":serialized:" in value:
            return read_pickle(base64.b64decode(value[":serialized:"]))
        return value

    def unsupported(self, what: str) -> InputError:
        """The error for a sound model with a part that hdedge does not read."""
        return InputError(
            f"{self.path} has {what}, which hdedge does not read. Export its predict function from Python:\n"
            f"    model = ALGORITHM.load({str(self.path)!r})\n"
            "    hdedge.export.export(lambda observation: model.predict(observation, deterministic=True)[0], env=ENV)\n"
            "or save its actor as ONNX."
        )
