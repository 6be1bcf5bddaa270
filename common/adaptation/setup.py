"""What an adaptation is: everything that a resume, the learner and export must agree on."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from ...runtime.errors import InputError
from ...runtime.files import read_limited, write_atomically
from ...runtime.interface.channels import Interface
from ...runtime.interface.contract import Contract
from ..newest import ADAPTATION_FILE
from ..stored_env import absolute_env, relative_env
from .settings import AdaptSettings

FORMAT_VERSION = 1
BASE_FILE = "base.hde"
MAX_SETUP_BYTES = 2**22
_FREE_ON_RESUME = ("steps", "device", "threads")


@dataclass(frozen=True)
class Setup:
    """The record of adapt.json."""

    id: str  # tells a learner's checkpoint of this run from one of another
    interface: Interface  # of the base and its residual together
    contract: Contract
    settings: AdaptSettings
    learner: dict[str, Any]  # the learner's settings
    base: dict[str, Any]  # its "digest", and a callable's "name" or a policy's "env" where it has one
    env: dict[str, Any]  # the simulation, or the robot's task file
    on_robot: bool
    reward_digest: str
    episode_limit: int  # steps
    limit: float | None = None  # the share of the motors' travel; None in a simulation, or if an old run did not say
    robot_file: str | None = None  # its limits must outlast a resume

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT_VERSION,
            **vars(self),
            "interface": self.interface.to_json(),
            "contract": self.contract.to_json(),
            "settings": asdict(self.settings),
        }

    @classmethod
    def from_json(cls, data: Any) -> Self:
        """Raises InputError with a clause that says what is wrong."""
        try:
            if data["format"] != FORMAT_VERSION:
                raise InputError(f"its format is {data['format']!r}, not {FORMAT_VERSION}. Upgrade hdedge")
            limit = data.get("limit")
            if limit is not None and not 0 < limit <= 1:
                raise InputError(f"its limit is {limit}, where it must be above 0 and up to 1")
            return cls(
                id=data["id"],
                interface=Interface.from_json(data["interface"]),
                contract=Contract.from_json(data["contract"]),
                settings=AdaptSettings(**data["settings"]),
                learner=dict(data["learner"]),
                base=dict(data["base"]),
                env=dict(data["env"]),
                on_robot=data["on_robot"],
                reward_digest=data["reward_digest"],
                episode_limit=int(data["episode_limit"]),
                limit=limit,
                robot_file=data.get("robot_file") and os.fspath(data["robot_file"]),
            )
        except (LookupError, TypeError, AttributeError) as error:
            raise InputError(f"it is malformed ({error!r})") from None

    def save(self, run: Path) -> None:
        stored = self._with_paths(lambda env: relative_env(env, run))
        if self.robot_file:
            stored = replace(stored, robot_file=os.path.relpath(self.robot_file, run.resolve()))
        write_atomically(run / ADAPTATION_FILE, json.dumps(stored.to_json(), indent=2) + "\n")

    @classmethod
    def load(cls, run: Path) -> Self:
        if not (run / ADAPTATION_FILE).is_file():
            raise InputError(f"{run} is not a run of `hdedge adapt`: it has no {ADAPTATION_FILE}.")
        try:
            stored = cls.from_json(json.loads(read_limited(run / ADAPTATION_FILE, MAX_SETUP_BYTES)))
            if stored.robot_file:
                stored = replace(stored, robot_file=os.path.normpath(run.resolve() / stored.robot_file))
            return stored._with_paths(lambda env: absolute_env(env, run))
        except (ValueError, RecursionError) as error:
            raise InputError(f"Cannot read {run / ADAPTATION_FILE}: {str(error).rstrip('.')}.") from None

    def _with_paths(self, convert: Callable[[Any], Any]) -> Self:
        """The file has its paths relative to the run, so that a copied project finds its own task."""
        base = convert(self.base)
        if "env" in base:
            base = base | {"env": convert(base["env"])}
        return replace(self, env=convert(self.env), base=base)

    def _fixed(self) -> dict[str, Any]:
        settings = asdict(self.settings) | self.learner
        return {
            "the run": self.id,
            "the plant (a robot or a simulation)": self.on_robot,
            "the base": self.base.get("digest"),
            "the interface": self.interface.to_json(),
            "the contract": self.contract.to_json(),
            "the environment's arguments": self.env.get("args", {}),
            "the reward definition": self.reward_digest,
            **{f"the setting {name}": value for name, value in settings.items() if name not in _FREE_ON_RESUME},
        }

    def require_same(self, resumed: "Setup") -> None:
        ours = json.loads(json.dumps(self._fixed()))  # as stored, where a tuple is a list
        theirs = json.loads(json.dumps(resumed._fixed()))
        if changed := [name for name in ours if ours[name] != theirs.get(name)]:
            raise InputError(
                f"A resumed adaptation must go on as it began, but {changed[0]} differs; only "
                f"{', '.join(_FREE_ON_RESUME)} and a robot's limit can. Change it back, or start a new run."
            )
