"""The frozen base of an adaptation: an exported policy, or the user's own controller."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...common.adaptation.setup import BASE_FILE, Setup
from ...common.stored_env import policy_env
from ...common.trust import named_by_user, require_trust
from ...common.user_code import load_callable
from ...common.user_controller import UserController
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.interface.channels import Interface
from ...runtime.policy import Policy, load_policy
from .source_text import code_digest

BaseSource = Policy | StrPath | Callable[..., Any]


@dataclass(frozen=True)
class Base:
    """It has either a policy or a controller."""

    identity: dict[str, Any]  # as Setup keeps it
    policy: Policy | None = None
    controller: Callable[..., Any] | None = None

    def outside(self, robot: Interface) -> UserController | None:
        return UserController(self.controller, robot) if self.controller else None


def _from_reference(reference: str) -> Base:
    return Base({"name": reference, "digest": code_digest(reference)}, controller=load_callable(reference))


def load_base(source: BaseSource) -> Base:
    if callable(source):
        return Base({"digest": getattr(source, "__qualname__", type(source).__qualname__)}, controller=source)
    if not isinstance(source, Policy):
        text = os.fspath(source)
        if text.endswith(".py") or (":" in text and not Path(text).exists()):
            return _from_reference(named_by_user(text))
        source = load_policy(source)
    if source.model.residual:
        raise InputError("The policy has a residual already. Adapt its base, or go on with --resume.")
    return Base({"digest": f"{source.checksum:08x}", "env": policy_env(source)}, policy=source)


def stored_base(run: Path, setup: Setup) -> Base:
    if not setup.interface.base_action_inputs:
        base = load_base(run / BASE_FILE)  # a copy, whose own paths are from another folder
        return replace(base, identity=setup.base | {"digest": base.identity["digest"]})
    if not isinstance(reference := setup.base.get("name"), str):
        raise InputError("This run's base was a Python callable. Pass it again to go on.")
    require_trust(reference, "")
    return _from_reference(reference)
