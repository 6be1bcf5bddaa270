"""What a sweep runs: settled and checked before any work starts, and kept in its folder."""

import itertools
import json
import math
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ...common.stored_env import absolute_env, relative_env
from ...common.user_code import split_reference
from ...export.options import Options
from ...firmware_bridge.codegen.boards import board_named
from ...runtime.errors import InputError
from ...runtime.files import StrPath, read_limited, write_atomically
from ...sim.envs.spec import DEFAULT_ENV, EnvSpec, resolve_env
from ...sim.seeds import DEFAULT_EVAL_SEED, eval_seeds
from ...train.runs.config_file import task_and_settings
from ...train.runs.plan import plan_run
from ...train.settings.parsing import convert_settings

PLAN_FILE = "sweep.json"
FORMAT_VERSION = 1
MAX_TRIALS = 10_000
MAX_SIZES = 32
MAX_JSON_BYTES = 2**22
_NOT_SETTINGS = ("env", "env_args", "config", "out", "resume", "init", "progress", "seed")


class SweepTrial(Struct, frozen=True):
    """One training run, and its exports."""

    name: str  # of its folder
    seed: int
    varied: dict[str, Any]  # its value of each setting in the grid


class SweepPlan(Struct, frozen=True, kw_only=True):
    """What a sweep runs, which sweep.json holds."""

    format: int = FORMAT_VERSION
    env: dict[str, Any]  # the task's "name" and "args", with absolute paths; the file has them relative to itself
    seeds: Annotated[list[Annotated[int, Meta(ge=0, le=2**62)]], Meta(min_length=1)]
    settings: dict[str, Any]  # what all trials share
    grid: dict[str, Annotated[list[Any], Meta(min_length=1)]]  # the values of each setting that varies
    D: Annotated[list[Any], Meta(min_length=1, max_length=MAX_SIZES)]  # the sizes to export
    export: dict[str, Any]  # export's other settings
    episodes: int  # that measure each bundle
    carry: list[str]  # more files and folders that a cluster's nodes need
    script_crc32: int | None  # of the task's file when the sweep began

    def variants(self) -> list[dict[str, Any]]:
        """Each combination of the grid's values."""
        return [dict(zip(self.grid, values, strict=True)) for values in itertools.product(*self.grid.values())]

    def trials(self) -> list[SweepTrial]:
        """The trials seed by seed, so that a sweep that is stopped early has tried every setting."""
        variants = self.variants()
        return [
            SweepTrial(name=f"set{number}-seed{seed}", seed=seed, varied=varied)
            for seed in self.seeds
            for number, varied in enumerate(variants, 1)
        ]

    def settings_of(self, trial: SweepTrial) -> dict[str, Any]:
        return self.settings | trial.varied

    def save(self, folder: Path) -> None:
        stored = replace(self, env=relative_env(self.env, folder))
        write_atomically(folder / PLAN_FILE, json.dumps(msgspec.to_builtins(stored), indent=2) + "\n")


def describe_settings(varied: Mapping[str, Any]) -> str:
    words = (f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in varied.items())
    return " ".join(words)


def script_checksum(spec: EnvSpec) -> int | None:
    script = Path(split_reference(spec.name)[0])
    return zlib.crc32(script.read_bytes()) if script.suffix == ".py" and script.is_file() else None


def _check_exports(plan: SweepPlan) -> None:
    if taken := plan.export.keys() & {"D", "workers"}:
        raise InputError(f"A sweep sets export's {taken.pop()} itself. Use --D for sizes, and --set workers=N.")
    options = dict(plan.export)
    if "board" in options:
        board_named(str(options.pop("board")))
    sizes = [convert_settings(options | {"D": size}, Options, "Export").D for size in plan.D]
    if len(set(sizes)) < len(sizes):
        raise InputError(f"--D has a size twice: {plan.D}. Name each once.")
    eval_seeds(DEFAULT_EVAL_SEED, plan.episodes)


def check_plan(plan: SweepPlan) -> int:
    """Check every combination as `train` and `export` would. Returns the most cores that a trial uses."""
    count = len(plan.seeds) * math.prod(map(len, plan.grid.values()))
    if count > MAX_TRIALS:
        raise InputError(f"That makes {count:,} trials, and the limit is {MAX_TRIALS:,}. Use fewer seeds or values.")
    if len(set(plan.seeds)) < len(plan.seeds):
        raise InputError("--seeds has a seed twice, which would count one run as two. Name each once.")
    for key in _NOT_SETTINGS:
        if key in plan.settings or key in plan.grid:
            raise InputError(f"A sweep has no setting '{key}'. Seeds go in --seeds, and the task in ENV and --env-arg.")
    for name in plan.carry:
        if not os.path.exists(name):
            raise InputError(f"{name} does not exist, so it cannot be carried. Check --carry.")
    _check_exports(plan)
    spec = resolve_env(plan.env)
    checked = {}
    for varied in plan.variants():
        try:
            run = plan_run(spec.name, env_args=spec.args, **plan.settings | varied)
        except InputError as error:
            raise InputError(f"With {describe_settings(varied)}: {error}" if varied else str(error)) from None
        if run.config.device != "cpu":
            raise InputError("A sweep trains on CPUs, one trial to a core. Drop the setting device.")
        if run.config in checked:
            raise InputError(
                f"{describe_settings(checked[run.config])} and {describe_settings(varied)} are the same run. "
                "Name each value once, and put a list in brackets: critic_hidden=[64,64],[128,128]"
            )
        checked[run.config] = varied
    return max(max(config.workers, config.threads) for config in checked)


def new_plan(
    env: str | None = None,
    *,
    env_args: Mapping[str, Any] | None = None,
    config: StrPath | None = None,
    seeds: Sequence[int] = range(3),
    settings: Mapping[str, Any] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    D: Sequence[int | str] = (64,),
    export: Mapping[str, Any] | None = None,
    episodes: int = 20,
    carry: Sequence[StrPath] = (),
) -> SweepPlan:
    """The plan for the arguments of `sweep`."""
    stored, from_file = task_and_settings(config)
    if not (env or stored["name"]):
        stored["name"] = DEFAULT_ENV
    from_file.pop("seed", None)
    if len(seeds) > MAX_TRIALS:
        raise InputError(f"A sweep takes up to {MAX_TRIALS:,} seeds. Use fewer.")
    spec = resolve_env(stored, env, env_args)
    fields = {
        "env": spec.to_json(),
        "script_crc32": script_checksum(spec),
        "seeds": list(seeds),
        "settings": {"workers": 1} | from_file | dict(settings or {}),
        "grid": grid or {},
        "D": D,
        "export": export or {},
        "episodes": episodes,
        "carry": [str(Path(path).absolute()) for path in carry],
    }
    try:  # through JSON, so that a resumed sweep has the very same values
        return msgspec.convert(json.loads(json.dumps(fields, allow_nan=False)), SweepPlan)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot plan the sweep: {str(error).replace('`', '').replace('$.', '')}.") from None


def stored_plan(folder: Path) -> SweepPlan:
    path = folder / PLAN_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a sweep: it has no {PLAN_FILE}. Check the path.")
    content = read_limited(path, MAX_JSON_BYTES)
    try:
        fields = json.loads(content)
        if fields["format"] <= FORMAT_VERSION:
            plan = msgspec.convert(fields, SweepPlan)
            return replace(plan, env=absolute_env(plan.env, folder))
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or start a new sweep.") from None
    raise InputError(f"{path} has a newer format than this version reads. Upgrade hdedge.")
