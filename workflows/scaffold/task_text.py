"""The parts that the texts of all new tasks share."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ...sim.mjcf.controls import Control, joint_of
from ...sim.mjcf.model import Source
from .anatomy import GRIPPER
from .channels import has_encoder, position_source, speed_source

HZ = 50


class TaskText(NamedTuple):
    text: str
    observed: list[Source]
    notes: list[str]
    set_points: tuple[str, ...] = ()
    train_options: str = ""  # for the command that trains it


def indented(lines: Iterable[str]) -> str:
    return "".join(f"    {line}\n" for line in lines)


def observe_block(observed: list[Source]) -> str:
    lines = (f"{channel.name!r},  # {channel.unit or 'no unit'}" for channel, _, _ in observed)
    return f"OBSERVE = [\n{indented(lines)}]"


def _safe_action(control: Control) -> float | str:
    if control.rest is not None:
        return "hold"
    return 0.0 if control.low <= 0 <= control.high else "off"


def safe_action_block(controls: list[Control]) -> str:
    lines = (f"{_safe_action(each)!r},  # {each.name!r}, from {each.low:g} to {each.high:g}" for each in controls)
    return (
        '# What each motor does when the robot is not armed: a value, "hold" or "off". '
        f"Check these before you connect it.\nSAFE_ACTION = [\n{indented(lines)}]"
    )


def stuck_lines(model: Any, controls: list[Control], observed: list[Source] | None = None) -> list[str]:
    """A trip for the first control of each hinge or slide that a motor turns directly.

    It watches the joint's position, or its speed if only that is among `observed`.
    """
    lines: dict[int, str] = {}
    for control in controls:
        joint = joint_of(model, control.actuator)
        if joint is None or joint in lines or not has_encoder(model, joint):
            continue
        reading = position_source(model, joint)
        if observed is not None and reading not in observed:
            reading = speed_source(model, joint)
        name = reading.channel.name
        line = f"Stuck({name!r}, {control.name!r}, seconds=1.0),"
        lines[joint] = f"# {line}" if GRIPPER.search(f"{name} {control.name}") else line
    return list(lines.values())


def span_block(spans: dict[str, float]) -> str:
    lines = (f"{name!r}: {span}," for name, span in spans.items())
    comment = "# How far each position servo may go from its place in the model's first keyframe."
    return f"{comment}\nACTION_SPAN = {{\n{indented(lines)}}}" if spans else "ACTION_SPAN = None  # no position servos"
