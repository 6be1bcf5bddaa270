import threading
from dataclasses import asdict, fields
from functools import partial
from typing import Any

import click

from . import common, ports
from .common import Result

_CHANCE = common.Number(0, 1)
_BUS_OPTIONS = ("robot", "echo", "servo_faults")
_BOARD_OPTIONS = ("policy", "timeout_ms", "real_time", "board")


@click.command()
@click.option(
    "--env",
    type=common.TEXT,
    metavar="ENV",
    default="InvertedPendulum-v5",
    show_default=True,
    help="What the robot is.",
)
@common.env_args_option
@click.option("--link", type=common.PATH, required=True, help="Where its serial port appears.")
@click.option(
    "--bus", type=click.Choice(["feetech", "dynamixel"]), help="Be these servos, in real time, with no board."
)
@click.option(
    "--robot", type=common.PATH, help="With --bus, the servos' ids and zeros. [default: robot.toml, if it is there]"
)
@click.option("--echo", is_flag=True, help="With --bus, send the host's bytes back, as some adapters do.")
@click.option(
    "--fault",
    "servo_faults",
    metavar="MOTOR=KIND[@SECONDS]",
    multiple=True,
    help="With --bus, a servo's fault, such as silent, heat or overload, that long after the torque comes on.",
)
@common.set_points_option
@click.option("--policy", type=common.PATH, help="Run this policy on its board, in real time. It arms itself once.")
@click.option("--real-time", is_flag=True, help="Keep the control period. [default: one step for each command]")
@click.option("--timeout-ms", type=common.Number(1), help="The silence that trips it. [default: 100; 500 in lockstep]")
@click.option("--delay-ms", type=common.Number(0), default=0.0, help="Delay each frame, in each direction.")
@click.option("--loss", type=_CHANCE, default=0.0, help="The chance that a frame is lost.")
@click.option("--corruption", type=_CHANCE, default=0.0, help="The chance that a bit of it flips.")
@click.option("--duplication", type=_CHANCE, default=0.0, help="The chance that it arrives twice.")
@click.option("--reordering", type=_CHANCE, default=0.0, help="The chance that it arrives after later ones.")
@click.option("--baud", type=common.Count(), help="Give frames the time that they take at this speed.")
@click.option(
    "--board",
    type=common.TEXT,
    metavar="NAME|FOLDER",
    help="Imitate this board's baud rate and USB chip, in real time.",
)
@common.seed_option
@common.prints_result
def command(bus: str | None, **options: Any) -> Result:
    """Be a simulated robot on a serial port, until interrupted."""
    if bus:
        ports.refuse_options(["policy", "timeout_ms", "board"], "is for a board, and a bus has none. Leave it out")
    else:
        ports.refuse_options(_BUS_OPTIONS, "is for a servo bus. Add --bus feetech or --bus dynamixel")
    for name in _BOARD_OPTIONS if bus else _BUS_OPTIONS:
        del options[name]
    stopping = threading.Event()
    with ports.on_stop_signals(stopping.set):
        from ..firmware_bridge.sim_bus import serve_bus
        from ..firmware_bridge.sim_robot import serve_robot
        from ..firmware_bridge.virtual.faults import Faults

        faults = Faults(**{field.name: options.pop(field.name) or 0 for field in fields(Faults)})
        serve = partial(serve_bus, bus) if bus else serve_robot
        report = serve(should_stop=stopping.is_set, faults=faults, on_event=common.note, **options)
    returns = f", last return {report.returns[-1]:,.1f}" if report.returns else ""
    return Result(asdict(report), f"{report.steps} steps, {report.watchdog_trips} watchdog trips{returns}")
