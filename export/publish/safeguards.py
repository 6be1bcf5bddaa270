"""What a bundle leaves behind: the task's wrappers, and what made a robot gentler under an earlier export."""

import math
from collections.abc import Sequence
from pathlib import Path

from ...firmware_bridge.codegen.boards import Board, board_named
from ...runtime.control.limit import LIMIT_KEY
from ...runtime.control.steering import describe_set_points
from ...runtime.errors import HdedgeError
from ...runtime.format.model import PolicyModel
from ...runtime.interface.channels import Interface
from ...runtime.policy import POLICY_FILE, Policy, load_policy
from ...sim.envs.spec import EnvSpec
from ...sim.envs.task import Task
from ...sim.envs.wrappers import wrapper_findings
from .user_files import FIRMWARE_FOLDER, OldBundle


def task_warnings(spec: EnvSpec) -> list[str]:
    """The gate plays behind the task's wrappers and with any set-points that it fixes, and a robot does not."""
    with Task(spec) as task:
        found = [finding.text for finding in wrapper_findings(task)]
    if spec.fixed_set_points:
        found.append(
            f"The gate plays only {describe_set_points(spec.fixed_set_points)}, so it says nothing of other "
            "set-points. To play them all, export with --env-arg set_points={}."
        )
    return found


def _limit(model: PolicyModel) -> float:
    limit = model.meta.get(LIMIT_KEY)
    return limit if isinstance(limit, int | float) and 0 < limit < 1 else 1.0


def _action_bounds(model: PolicyModel) -> dict[str, tuple[float, float]]:
    """The lowest and the highest value that the policy can give each action."""
    bounds = {channel.name: (channel.low, channel.high) for channel in model.interface.actions}
    if model.residual:
        contract = model.residual.contract
        for index in contract.channels:
            channel = model.interface.actions[index]
            half_range = (channel.high - channel.low) / 2
            low = channel.low + half_range * (1 + float(contract.low[index]))
            high = channel.high - half_range * (1 - float(contract.high[index]))
            bounds[channel.name] = (low, high)
    return bounds


def _loosened_steering(old: Interface, new: Interface) -> list[str]:
    clauses = []
    new_set_points = {each.name: each for each in new.set_points}
    for before in old.set_points:
        now = new_set_points.get(before.name, before)
        if now.low < before.low or now.high > before.high:
            clauses.append(f"kept the set-point {before.name!r} from {before.low:g} to {before.high:g}")
        if (now.rate or math.inf) > (before.rate or math.inf):
            clauses.append(f"changed the set-point {before.name!r} by at most {before.rate:g} a second")
        if (before.stale, now.stale) == ("rest", "hold"):
            clauses.append(f"returned the set-point {before.name!r} to rest when it was stale")
    return clauses


def _action_steps(interface: Interface) -> dict[str, float]:
    return {target.channel: target.step for target in interface.front_end.targets} if interface.front_end else {}


def _loosened(old: PolicyModel, new: PolicyModel) -> list[str]:
    """A clause for each thing that the old policy had, and the new one lacks."""
    clauses = []
    if _limit(new) > _limit(old):
        clauses.append(f"ran under --limit {_limit(old):g}")
    for trip in old.interface.trips:
        if trip not in new.interface.trips:
            clauses.append(f"had the trip {trip}")
    new_bounds = _action_bounds(new)
    for name, (low, high) in _action_bounds(old).items():
        new_low, new_high = new_bounds.get(name, (low, high))
        if new_low < low or new_high > high:
            clauses.append(f"kept {name!r} from {low:.4g} to {high:.4g}")
    new_steps = _action_steps(new.interface)
    for name, step in _action_steps(old.interface).items():
        if name in new_bounds and new_steps.get(name, math.inf) > step:
            clauses.append(f"moved {name!r} in steps of at most {step:.4g}")
    return clauses + _loosened_steering(old.interface, new.interface)


def _against_the_replaced_policy(policy: Policy, folder: Path) -> list[str]:
    if not (folder / POLICY_FILE).is_file():
        return []
    try:
        old = load_policy(folder)
    except HdedgeError:
        return []  # it could not have run a robot
    return [
        f"The policy that was in {folder} {clause}, and the new one does not. Check that the robot can bear that."
        for clause in _loosened(old.model, policy.model)
    ]


def _robot_files_left_behind(folder: Path, boards: Sequence[Board]) -> list[str]:
    """A board's new project starts from a blank robot file, though a bundle beside it may have the user's."""
    found = []
    for board in map(board_named, boards):
        name = f"{FIRMWARE_FOLDER}/{board.name}/{board.robot_file}"
        if (folder / name).exists():
            continue
        others = [other.parent for other in folder.parent.glob(f"[!.]*/{POLICY_FILE}")]
        edited = [other for other in others if (other / name).is_file() and OldBundle(other).is_users(name)]
        if edited:
            newest = max(edited, key=lambda other: (other / name).stat().st_mtime_ns)
            found.append(
                f"This bundle has a blank robot file, without the limits and safe actions of {newest / name}. "
                f"If that is for the same robot, copy it over, or export with --out {newest}."
            )
    return found


def dropped_safeguards(policy: Policy, folder: Path, boards: Sequence[Board]) -> list[str]:
    """Warnings for a bundle that is about to be written to `folder`."""
    return _against_the_replaced_policy(policy, folder) + _robot_files_left_behind(folder, boards)
