"""Everything about a run that is settled, and checked, before any work starts."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from dataclasses import replace as replace_fields
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...common.float_block import FloatBlock
from ...runtime.errors import InputError
from ...runtime.files import StrPath
from ...runtime.format.model import MAX_OUTPUTS
from ...runtime.interface.channels import Interface
from ...runtime.interface.heads import Heads
from ...sim.envs.check import check_copies, check_task
from ...sim.envs.spec import DEFAULT_ENV, EnvSpec, resolve_env
from ...sim.envs.task import Task
from ...sim.mjcf.batch import steps_on_batch
from ...sim.mjcf.names import mujoco_parts
from ...sim.seeds import eval_seeds
from ..reference.file import SUFFIX, ReferenceWeights
from ..settings.auto import for_task, obstacle_to_c_update, settle
from ..settings.config import Config, OffPolicyConfig, PPOConfig, SACConfig
from ..settings.parsing import make_config, settings_of
from .checkpoint import Checkpoint
from .config_file import task_and_settings
from .folder import best_checkpoint, last_checkpoint
from .tree_file import reading

_FREE_ON_RESUME = ("steps", "workers", "threads", "device", "update")


@dataclass(frozen=True)
class Plan:
    config: Config
    spec: EnvSpec
    interface: Interface
    folder: Path | None  # None: a new one under runs/
    truth: tuple[str, ...] = ()  # the task's true channels, which critics read
    resume: bool = False
    init: Checkpoint | None = None  # the weights to start from
    init_actor: FloatBlock | None = None  # takes the place of that checkpoint's actor
    replay: dict[str, Any] | None = None  # another run's replay buffer, to start with


def _check_off_policy(config: OffPolicyConfig, interface: Interface) -> None:
    if discrete := [channel.name for channel in interface.actions if channel.discrete]:
        raise InputError(
            f"{config.algo} needs continuous actions, and '{discrete[0]}' is discrete. Use --algo ppo or gpro."
        )
    if config.encoder == "adaptive":
        raise InputError(f"An adaptive β belongs to its rollout, which {config.algo} replays long after. Use ppo.")
    if config.learning_starts > config.replay_size:
        raise InputError("learning_starts is above replay_size, so learning would never start.")


def _replay_source(config: Config, task: Task) -> dict[str, Any] | None:
    if not (isinstance(config, OffPolicyConfig) and config.replay_from):
        return None
    path = Path(config.replay_from)
    source = Checkpoint.load(last_checkpoint(path) if path.is_dir() else path, to_resume=True)
    source.interface_in(task)
    source.require_truth(task.batched.truth_names)
    with reading(source.path):
        replay = source.learner["parts"].get("replay")
        if not replay or not len(replay["rows"]):
            raise InputError(f"{source.path} holds no replay buffer. Name an off-policy run that saved one.")
        if (source.config["gamma"], source.config["n_step"]) != (config.gamma, config.n_step):
            raise InputError(f"The replay buffer in {source.path} was made with another gamma or n_step. Use the same.")
    return replay


def _check(config: Config, interface: Interface) -> None:
    if interface.base_action_inputs:
        raise InputError("To improve on a base controller, use: hdedge adapt file.py:function --env ENV")
    if isinstance(config, OffPolicyConfig):
        _check_off_policy(config, interface)
    if Heads(interface.actions).outputs > MAX_OUTPUTS:
        raise InputError(f"The actions have over {MAX_OUTPUTS} choices in all. Use fewer, or a float Box.")
    if config.eval_seed is not None:
        eval_seeds(config.eval_seed, config.eval_episodes)
    if config.actor == "mlp" and (config.encoder != "learned" or config.prune_to):
        raise InputError("An MLP actor has no encoder to fix, adapt or prune. Use actor=hd, or drop those settings.")
    if any(later >= earlier for earlier, later in itertools.pairwise((config.D, *config.prune_to))):
        raise InputError(f"Each of prune_to={list(config.prune_to)} must be below the D before it, from D={config.D}.")
    if isinstance(config, PPOConfig) and not config.log_std_min <= config.log_std <= config.log_std_max:
        raise InputError("log_std must lie between log_std_min and log_std_max.")


def _checked_plan(
    config: Config,
    spec: EnvSpec,
    *,
    folder: Path | None,
    init: Checkpoint | None = None,
    resumed: Checkpoint | None = None,
    given: Collection[str] | None = None,
) -> Plan:
    """With `given`, the names of the user's settings, the others may change to suit the task."""
    earlier = init or resumed
    with Task(spec) as task:
        interface = earlier.interface_in(task) if earlier else task.interface
        truth = task.batched.truth_names
        if given is not None:
            config = for_task(config, given, interface, task)
        if resumed:
            resumed.require_truth(truth)
            resumed.require_trained_ranges(interface)
        _check(config, interface)
        replay = None if resumed else _replay_source(config, task)
        check_task(task, is_new=not resumed)
        is_mjcf_batch = steps_on_batch(task.env)
        model, _ = mujoco_parts(task.env)
        model_bytes = model.nbuffer if model else 0
    allows_many_copies = check_copies(task)
    if resumed and isinstance(config, PPOConfig | SACConfig) and obstacle_to_c_update(config, interface):
        config = replace(config, update="torch")  # on another machine or device than before
    return Plan(
        config=settle(
            config,
            interface,
            is_mjcf_batch=is_mjcf_batch,
            allows_many_copies=allows_many_copies,
            model_bytes=model_bytes,
        ),
        spec=spec,
        interface=interface,
        folder=folder,
        truth=truth,
        resume=resumed is not None,
        init=init,
        replay=replay,
    )


def _plan_resume(folder: Path, env: str | None, env_args: Mapping[str, Any] | None, settings: dict[str, Any]) -> Plan:
    last = Checkpoint.load(last_checkpoint(folder))
    stored = settings_of(make_config(last.config))
    config = make_config(stored | settings)
    spec = resolve_env(last.env, env, env_args)
    changed = [name for name, value in settings_of(config).items() if value != stored.get(name)]
    if spec.args != last.env.get("args", {}):
        changed.append("the environment's arguments")
    if refused := [name for name in changed if name not in _FREE_ON_RESUME]:
        raise InputError(
            f"A resumed run keeps its settings, so {refused[0]} cannot change; only {', '.join(_FREE_ON_RESUME)} can.\n"
            f"To start a new run from its weights, use --init {folder}"
        )
    return _checked_plan(config, spec, folder=folder, resumed=last)


def _plan_from_reference(path: Path, spec: EnvSpec, settings: dict[str, Any], folder: Path | None) -> Plan:
    weights = ReferenceWeights.load(path)
    config = make_config(weights.settings() | settings)
    if config.encoder == "adaptive" and "encoder" not in settings:  # a preset's; the file has no adaptive state
        config = replace(config, encoder="fixed")
    changed = any(getattr(config, name) != value for name, value in weights.settings().items())
    if changed or config.encoder == "adaptive" or not isinstance(config, PPOConfig):
        needed = ", ".join(f"{name}={value}" for name, value in weights.settings().items())
        raise InputError(f"A run from {path} needs ppo or gpro, a fixed or learned encoder, and {needed}.")
    plan = _checked_plan(config, spec, folder=folder)
    init, actor = weights.as_start(plan.interface, plan.config)
    return replace_fields(plan, init=init, init_actor=actor)


def plan_run(
    env: str | None = None,
    *,
    env_args: Mapping[str, Any] | None = None,
    config: StrPath | None = None,
    out: StrPath | None = None,
    resume: StrPath | None = None,
    init: StrPath | None = None,
    **settings: Any,
) -> Plan:
    """The arguments are those of `train`."""
    stored_env, from_file = task_and_settings(config)
    settings = from_file | settings
    if resume:
        if init or (out and Path(out).resolve() != Path(resume).resolve()):
            raise InputError("--resume goes on in the run's own folder, from its own weights. Drop --out and --init.")
        return _plan_resume(Path(resume), env, env_args, settings)

    is_reference = init is not None and Path(init).suffix.lower() == SUFFIX
    earlier = Checkpoint.load(best_checkpoint(Path(init))) if init and not is_reference else None
    if earlier and not any(stored_env.values()):
        stored_env = earlier.env
    elif not (env or stored_env["name"]):
        stored_env["name"] = DEFAULT_ENV
    spec = resolve_env(stored_env, env, env_args)
    if init and is_reference:
        return _plan_from_reference(Path(init), spec, settings, Path(out) if out else None)
    if earlier and "preset" not in settings and earlier.config.get("algo") == settings.get("algo", "ppo"):
        # Their defaults depend on the run's length, and a critic of another shape would be left behind.
        settings = {name: earlier.config[name] for name in ("critic_hidden", "activation")} | settings
    return _checked_plan(make_config(settings), spec, folder=Path(out) if out else None, init=earlier, given=settings)
