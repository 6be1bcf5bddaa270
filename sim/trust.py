"""The scripts and modules that this user has named. A file can make hdedge import only those."""

import hashlib
import os
from pathlib import Path


def _marker(source: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "hdedge" / "trusted" / hashlib.sha256(os.fsencode(source)).hexdigest()


def remember(source: str) -> None:
    marker = _marker(source)
    try:
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.write_bytes(os.fsencode(source))
    except OSError:
        pass  # with a read-only home the user only has to name it again


def is_trusted(source: str) -> bool:
    return os.path.exists(_marker(source))
