"""The scripts and modules that this user has named. A file can make hdedge import only those."""

import hashlib
import os
from pathlib import Path

from ..runtime.errors import InputError
from .user_code import absolute_reference, split_reference


def state_folder() -> Path:
    """Where hdedge keeps what it knows of this user on this machine."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "hdedge"


def _marker(source: str) -> Path:
    return state_folder() / "trusted" / hashlib.sha256(os.fsencode(source)).hexdigest()


def is_trusted(source: str) -> bool:
    return os.path.exists(_marker(source))


def remember(source: str) -> None:
    """Note that the user has named this script, module or folder."""
    marker = _marker(source)
    try:
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.write_bytes(os.fsencode(source))
    except OSError:
        pass  # with a read-only home the user only has to name it again


def named_by_user(reference: str) -> str:
    """Naming a script or module is the user's consent to import it, now and when a file names it later."""
    reference = absolute_reference(reference)
    if source := split_reference(reference)[0]:
        remember(source)
    return reference


def require_trust(reference: str, flag: str) -> None:
    """Refuses a script or module that a file names, unless the user has named it too. `flag` is how they would."""
    source, name = split_reference(reference)
    if not source or is_trusted(source):
        return
    refusal = f"The file names the code {source!r}, which you have not named before, so it was not imported."
    if source.endswith(".py") and not os.path.exists(source):
        elsewhere = f"FOLDER/{os.path.basename(source)}:{name}"
        raise InputError(f"{refusal}\nNor is it there. Name it where it is now: {flag}{elsewhere!r}")
    raise InputError(f"{refusal}\nIf you trust it, name it yourself: {flag}{reference!r}")
