"""What the learner tells the control process."""

from dataclasses import dataclass
from typing import Any

from ...runtime.errors import InputError


@dataclass(frozen=True)
class LearnerNews:
    """Sent at the start, and after each episode."""

    taken: int  # the episodes that the learner is done with
    weights: dict[str, Any] | None  # None until the actor learns
    settings: dict[str, Any]  # its own, with their defaults filled in


@dataclass(frozen=True)
class LearnerFailure:
    """Its last message, if it stops on an error."""

    error: str
    is_bad_input: bool


def read_message(tree: dict[str, Any]) -> LearnerNews | LearnerFailure:
    """Raises InputError with a clause that says what is wrong."""
    if "error" in tree:
        return LearnerFailure(error=str(tree["error"]), is_bad_input=bool(tree.get("is_bad_input")))
    if type(tree.get("taken")) is not int or not {"weights", "settings"} <= tree.keys():
        raise InputError("it is not a learner's message")
    return LearnerNews(taken=tree["taken"], weights=tree["weights"], settings=tree["settings"])
