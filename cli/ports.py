"""Options and output that the commands for real robots share."""

import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..common.stored_env import policy_env
from ..common.trust import named_by_user
from ..common.user_controller import names_controller, policy_or_controller
from ..runtime.control.limit import APPROACH_S
from ..runtime.control.prompts import before_prompt
from ..runtime.errors import InputError
from ..runtime.interface.channels import Channel
from ..runtime.policy import Policy
from . import common

if TYPE_CHECKING:
    from ..firmware_bridge import SerialRobot

_REDRAW_S = 0.1
_LINE_EVERY_S = 1.0  # when the output is not a terminal


def _trust(_: click.Context, __: click.Parameter, references: Sequence[str]) -> None:
    for reference in references:
        named_by_user(reference)


PORT_HELP = "A serial port such as /dev/ttyACM0, or a pyserial URL."
ROBOT_PORT_HELP = "A board's serial port or pyserial URL, feetech:PORT, dynamixel:PORT, or FILE.py:CLASS."
port_option = click.option("--port", type=common.TEXT, metavar="PORT", help=PORT_HELP)
required_port_option = click.option("--port", type=common.TEXT, metavar="PORT", required=True, help=PORT_HELP)
robot_port_option = click.option("--port", type=common.TEXT, metavar="PORT", help=ROBOT_PORT_HELP)
robot_option = click.option(
    "--robot", type=common.PATH, help="With --port, a servo bus's robot file. [default: robot.toml]"
)
trust_option = click.option(
    "--trust",
    type=common.TEXT,
    metavar="FILE.py:CLASS",
    multiple=True,
    expose_value=False,
    callback=_trust,
    help="Let a robot file run this source of readings, now and later.",
)
task_option = click.option(
    "--env",
    type=common.TEXT,
    metavar="ENV",
    help="The simulation; with --port, the task file. [default: the policy's own]",
)
baud_option = click.option("--baud", type=common.Count(), help="The line's speed. [default: found by trying]")
arm_option = click.option("--arm", is_flag=True, help="With --port, let the motors move without asking.")
limit_option = click.option(
    "--limit",
    type=common.Number(0, 1, min_open=True),
    help="With --port, the share of full travel allowed. [default: 1, or the one it was adapted with]",
)
force_option = click.option("--force", is_flag=True, help="With --port, accept a policy that failed its gate.")


def named_policy(policy: Path | None) -> Path:
    if policy is None:
        raise InputError("With --port, name the POLICY: the newest bundle may not be the one for this robot.")
    return policy


def load_named(policy: Path, backend: str) -> Policy | Callable[..., Any]:
    """A policy, or the user's own controller."""
    if names_controller(policy):
        refuse_options(("backend", "stress", "steer"), "is for an exported policy, and not for your own controller")
    return policy_or_controller(policy, backend)


def backend_of(policy: Policy | Callable[..., Any]) -> str:
    return policy.backend if isinstance(policy, Policy) else "python"


def note_own_task(policy: Policy | Callable[..., Any], env: str | None) -> None:
    """A task that the user did not name is shown, since a copied project has more than one of that name."""
    stored = policy_env(policy) if isinstance(policy, Policy) else None
    if env is None and isinstance(stored, dict) and "name" in stored:
        common.note(f"The task is the policy's own, {common.describe_figures(stored['name'])}")


def ask_at_terminal(question: str) -> bool:
    before_prompt()
    try:
        return click.confirm(question, err=True)
    except click.Abort:
        common.note("")
        return False


def _confirm(robot: "SerialRobot", arm: bool, ask: Callable[[str], bool]) -> bool:
    travel = f"{100 * robot.guarded.limit:g}% of their travel"
    link = getattr(robot, "link", None)
    if link and (link.was_reset or not arm):
        common.note(link.describe_start())
    if robot.earlier_trip:
        common.note(f"The board had tripped: {robot.earlier_trip}. Arming clears that.")
    if robot.guarded.approaches_slowly:
        common.note(
            f"Servos that are away from the task's start will move slowly at first, for up to {APPROACH_S:g} s."
        )
    if not arm:
        safe = ", ".join(f"{channel.name} {channel.safe}" for channel in robot.interface.actions)
        common.note(f"{robot.name} is ready. Its safe action is: {safe}.")
        arm = ask(f"Arm it? The motors will move, with {travel}")
    if arm:
        common.note(f"Arming: the motors have {travel}. Ctrl-C stops.")
    return arm


def consent(arm: bool, ask: Callable[[str], bool] = ask_at_terminal) -> Callable[["SerialRobot"], bool]:
    """Asks before the robot is armed, unless --arm was given."""
    return lambda robot: _confirm(robot, arm, ask)


def refuse_options(names: Sequence[str], reason: str) -> None:
    """Refuse those of the current command's options that were given, and would have no effect."""
    context = click.get_current_context()
    for parameter in context.command.params:
        name = parameter.name or ""
        if name in names and context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            raise InputError(f"{parameter.opts[0]} {reason}.")


@contextmanager
def on_stop_signals(handler: Callable[[], None]) -> Iterator[None]:
    """Call `handler` on Ctrl-C, on SIGTERM, and when the terminal closes."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        numbers.append(signal.SIGHUP)
    if sys.platform == "win32":
        numbers.append(signal.SIGBREAK)
    previous = [signal.signal(number, lambda *_: handler()) for number in numbers]
    try:
        yield
    finally:
        for number, original in zip(numbers, previous, strict=True):
            signal.signal(number, original)


def interrupt() -> None:
    raise KeyboardInterrupt


class LiveTable:
    """Channels and their values on stderr, redrawn in place on a terminal."""

    def __init__(self) -> None:
        self._in_place = sys.stderr.isatty()
        self._next_at = 0.0
        self._lines = 0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_at

    def draw(self, title: str, channels: Sequence[Channel], values: Sequence[float], remarks: Sequence[str]) -> None:
        rows = [
            [channel.name, f"{value:12.5g}", channel.unit, remark]
            for channel, value, remark in zip(channels, values, remarks, strict=True)
        ]
        erase = f"\x1b[{self._lines}F\x1b[J" if self._in_place and self._lines else ""
        click.echo(f"{erase}{title}\n{common.table(rows)}", err=True)
        self._lines = len(rows) + 1
        self._next_at = time.monotonic() + (_REDRAW_S if self._in_place else _LINE_EVERY_S)
