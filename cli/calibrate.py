import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..runtime.policy import load_policy
from . import common, ports
from .common import Result

if TYPE_CHECKING:
    from ..firmware_bridge.buses.calibration import Calibration


def _ask(question: str, default: str) -> str:
    return click.prompt(question, default=default, show_default=bool(default), prompt_suffix=" ", err=True)


def _result(calibration: "Calibration") -> Result:
    robot = calibration.robot
    rows: list[list[object]] = [["joint", "id", "zero", "sign", "range"]]
    motors = {}
    for motor in robot.motors:
        ends = sorted(math.degrees(motor.angle(count)) for count in motor.range or ())
        rows.append([motor.name, motor.id, motor.zero, motor.sign, " to ".join(f"{end:.0f}°" for end in ends)])
        motors[motor.name] = {"id": motor.id, "zero": motor.zero, "sign": motor.sign, "range": motor.range}
    data = {"robot": robot.path, "bus": robot.bus, "baud": robot.baud, "motors": motors}
    lines = [common.table(rows), *(f"Warning: {warning}" for warning in calibration.warnings), f"Wrote {robot.path}."]
    failure = None
    if calibration.differences:
        failure = (
            f"{robot.path} does not fit the policy yet: {'; '.join(calibration.differences)}.\n"
            "Do each of those again with --joint NAME."
        )
    else:
        lines[-1] += " Before you arm, move each joint by hand and check its reading with: hdedge run --dry-run"
    return Result(data | {"warnings": calibration.warnings}, "\n".join(lines), failure)


@click.command()
@click.argument("policy", type=common.PATH, required=False)
@click.option("--port", type=common.TEXT, metavar="PORT", required=True, help="feetech:PORT or dynamixel:PORT.")
@click.option("--out", type=common.PATH, default="robot.toml", show_default=True, help="The robot file to write.")
@click.option("--lerobot", type=common.PATH, help="Start from this LeRobot calibration file.")
@click.option(
    "--joint",
    "joints",
    type=common.TEXT,
    metavar="NAME",
    multiple=True,
    help="Do only this joint by hand, and keep the others. Repeat it for more.",
)
@click.option("--force", is_flag=True, help="Calibrate again, though the file exists. Its other settings stay.")
@click.option("--set-id", type=int, metavar="ID", help="Only store this id in the one servo that is connected.")
@ports.baud_option
@common.prints_result
def command(
    policy: Path | None,
    port: str,
    out: Path,
    lerobot: Path | None,
    joints: tuple[str, ...],
    force: bool,
    set_id: int | None,
    baud: int | None,
) -> Result:
    """Find a bus's servos, and write each joint's id, zero, sign and range to robot.toml.

    You move the joints by hand, with the torque off. POLICY gives their names.
    """
    from ..firmware_bridge.buses.by_hand import Dialogue
    from ..firmware_bridge.buses.calibration import calibrate, set_servo_id

    dialogue = Dialogue(tell=common.note, ask=_ask, confirm=lambda question: click.confirm(question, err=True))
    if set_id is not None:
        ports.refuse_options(["policy", "out", "lerobot", "joints", "force"], "does not go with --set-id")
        old_id = set_servo_id(port, set_id, dialogue, baud=baud)
        return Result({"id": set_id, "old_id": old_id}, f"The servo that had id {old_id} now has id {set_id}.")
    interface = load_policy(policy).interface if policy else None
    return _result(
        calibrate(port, out, dialogue, interface=interface, lerobot=lerobot, joints=joints, baud=baud, force=force)
    )
