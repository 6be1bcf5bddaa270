"""A trial on a node of a cluster: it lays out the files that were carried, and sends back those that it made."""

import os
import tempfile
from contextlib import chdir
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...train.runs.config_file import CONFIG_FILE, ConfigFile
from ...train.runs.tree_file import load_tree, save_tree
from .files import MAX_CARRIED_BYTES, TaskFiles, at_home, on_node, pack, under, unpack
from .plan import SweepPlan, SweepTrial
from .trial import StoredEnv, run_trial
from .trial_folder import SizeResult


@dataclass(frozen=True)
class Delivery:
    """What a node sends back of a trial."""

    results: list[SizeResult]  # one for each of the plan's sizes
    files: dict[str, bytes]  # by their path in the run
    left_out: list[str]  # the files that were over the limit


def _stored_env(stored: dict[str, Any], root: Path, arguments: dict[str, Any]) -> dict[str, Any]:
    """A task as it is to be stored for the user. `arguments` are the ones that it has on the node.

    A path outside the mirror stays as the user gave it: made relative to the mirror, it would lead elsewhere at home.
    """
    outside = {key: value for key, value in arguments.items() if at_home(value, root) == value}
    if outside:
        stored = stored | {"args": stored["args"] | outside}
    return at_home(stored, root)


def _name_users_paths(run: Path, root: Path, stored_env: StoredEnv) -> None:
    """Rewrite the run's checkpoints and settings, so that they name the user's files and not the node's copies."""
    for path in list(run.rglob("*.safetensors")):
        tree = load_tree(path)
        save_tree(path, tree | {"env": stored_env(tree["env"]), "config": at_home(tree["config"], root)})
    for path in list(run.rglob(CONFIG_FILE)):
        ConfigFile(**at_home(asdict(ConfigFile.load(path)), root)).save(path)


def run_on_node(plan: SweepPlan, trial: SweepTrial, carried: TaskFiles, working_folder: Path, draft: Path) -> Delivery:
    """Run a trial in a mirror of the user's folders. `working_folder` and `draft` are absolute paths of the user's."""
    with tempfile.TemporaryDirectory(prefix="hdedge-trial-") as name:
        scratch = Path(name).resolve()
        root = scratch / "task"
        run = under(root, draft)
        unpack(carried, root, MAX_CARRIED_BYTES)
        under(root, working_folder).mkdir(parents=True, exist_ok=True)
        # The node's user has not named this task, so it stays out of their list of trusted code.
        os.environ["XDG_STATE_HOME"] = str(scratch / "state")
        plan = replace(plan, env=on_node(plan.env, root), settings=on_node(plan.settings, root))
        trial = replace(trial, varied=on_node(trial.varied, root))
        stored_env = partial(_stored_env, root=root, arguments=plan.env.get("args", {}))
        with chdir(under(root, working_folder)):
            results = run_trial(plan, trial, run, stored_env)
        _name_users_paths(run, root, stored_env)
        files, left_out = pack(run)
    results = [
        replace(each, error=at_home(each.error, root), warnings=at_home(each.warnings, root)) for each in results
    ]
    return Delivery(results=results, files=files, left_out=left_out)
