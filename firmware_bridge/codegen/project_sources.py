"""The C that is written for one policy: its sizes, its bytes, and a first robot file."""

import zlib
from dataclasses import replace
from string import Template

from ...runtime.format.policy_file import locate_sections
from ...runtime.interface.channels import ActionChannel, Channel, Interface
from ...runtime.interface.front_end import KINDS, Angle, LastAction, Reading, Tilt, Velocity
from ...runtime.interface.set_points import SetPoint
from ...runtime.policy import Policy
from ..wire.protocol import SAFE_MODES
from ..wire.timing import baud_with_delays
from .boards import Board
from .c_source import c_array_body, comment_text
from .kernel_options import feature_kinds, kernel_options
from .toolchain import FIRMWARE

_SHORTEST_TIMEOUT_US = 100_000
_TIMEOUT_PERIODS = 3
_SMALL_FEATURE_KINDS = sum(1 << KINDS.index(kind) for kind in (Reading, Angle, Velocity, Tilt, LastAction))
_OTHER_ARDUINO_UPLOAD_BYTES = 4096
_NOT_A_SERVO = 0xFFFF
_BLIND_SERVO = 0xFFFE  # a position servo that no reading locates
_SAFE_MODE_NAMES = ("HDE_SAFE_UNDECLARED", "HDE_SAFE_VALUE", "HDE_SAFE_HOLD", "HDE_SAFE_OFF")


def default_timeout_us(interface: Interface) -> int:
    return max(_SHORTEST_TIMEOUT_US, _TIMEOUT_PERIODS * interface.period_us)


def safe_mode(channel: ActionChannel) -> int:
    """The channel's hde_safe_mode."""
    return SAFE_MODES.index("value" if isinstance(channel.safe, float) else channel.safe)


def has_servos(interface: Interface) -> bool:
    return any(action.rest is not None for action in interface.actions)


def servo_readings(interface: Interface) -> list[int]:
    """hde_board's `servos`: for each motor, the reading that says where it is."""
    readings = []
    for action, position in zip(interface.actions, interface.position_channels, strict=True):
        if action.rest is None:
            readings.append(_NOT_A_SERVO)
        else:
            readings.append(_BLIND_SERVO if position is None else position)
    return readings


def interface_id(interface: Interface) -> str:
    """Changes when a robot file that was written for one interface would be wrong for the other."""
    actions = tuple(replace(channel, safe=None) for channel in interface.actions)
    return f"0x{zlib.crc32(replace(interface, actions=actions).to_bytes()):08X}UL"


def baud_for(interface: Interface, board: Board) -> int:
    return baud_with_delays(interface, board.baud_rates, board.delays)


def policy_ram_bytes(policy: Policy, board: Board) -> int:
    return max(2 * policy.model.work_size, board.upload_bytes)


def _label(channel: Channel | SetPoint) -> str:
    unit = f" in {comment_text(channel.unit)}" if channel.unit else ""
    bounds = f", {channel.low:g} to {channel.high:g}" if isinstance(channel, ActionChannel | SetPoint) else ""
    return comment_text(channel.name) + unit + bounds


def _array(name: str, data: bytes) -> str:
    return f"static const uint8_t {name}[{len(data)}] HDE_FLASH = {{\n{c_array_body(data)}\n}};\n"


def _policy_ram_settings(policy: Policy, board: Board) -> str:
    if not board.is_arduino:
        return f"#define HDE_POLICY_RAM_BYTES {policy_ram_bytes(policy, board)}"
    return f"""#ifdef __AVR__ /* it has no RAM to spare, so the code for uploads is left out */
#define HDE_POLICY_RAM_BYTES {policy_ram_bytes(policy, board)}
#define HDE_ONLY_POLICY 0x{policy.checksum:08X}UL
#include "hde_known_policy.h"
#define HDE_SERVOS {has_servos(policy.interface):d}
#else
#define HDE_POLICY_RAM_BYTES {max(policy_ram_bytes(policy, board), _OTHER_ARDUINO_UPLOAD_BYTES)}
#endif"""


def config_header(policy: Policy, board: Board) -> str:
    set_points = policy.interface.set_points
    interface = policy.interface.with_set_points(())
    channels = [f" *   observation {index}: {_label(each)}" for index, each in enumerate(interface.observations)]
    channels += [f" *   motor {index}: {_label(each)}" for index, each in enumerate(interface.actions)]
    channels += [f" *   set-point {index}: {_label(each)}" for index, each in enumerate(set_points)]
    listing = "\n".join(channels)
    return f"""/* Written by hdedge export for the policy {policy.checksum:08x}.
{listing}
 */
#ifndef HDE_CONFIG_H
#define HDE_CONFIG_H

#define HDE_INTERFACE_ID {interface_id(interface)}
#define HDE_OBSERVATIONS {len(interface.observations)}
#define HDE_ACTIONS {len(interface.actions)}
#define HDE_SET_POINT_COUNT {len(set_points)}
#define HDE_PERIOD_US {interface.period_us}UL

#ifndef HDE_BAUD
#define HDE_BAUD {baud_for(interface, board)}UL
#endif

/* The policy's work area, which takes {2 * policy.model.work_size} bytes, and the room for an uploaded policy. */
#ifndef HDE_POLICY_RAM_BYTES
{_policy_ram_settings(policy, board)}
#elif defined(__AVR__) /* its flash cannot hold the code for uploads beside every kind of policy */
#define HDE_SET_POINTS {bool(set_points):d}
#define HDE_FEATURE_KINDS {feature_kinds(policy.model) | _SMALL_FEATURE_KINDS}
#endif

#endif
"""


def known_policy_header(policy: Policy) -> str:
    title = f"/* Written by hdedge export: the kernel's options for the policy {policy.checksum:08x} alone. */"
    return f"{title}\n{kernel_options(policy, 'hde_policy_file')}\n"


def data_header(policy: Policy) -> str:
    interface = policy.interface
    spans = locate_sections(policy.data)
    lines = [
        "/* Written by hdedge export: policy.hde, and the parts of it that a board needs if it runs no policy. */",
        f"#define HDE_INTERFACE_AT {spans[b'IFCE'].start}",
    ]
    arrays = [_array("hde_policy_file", policy.data), _array("hde_interface_section", policy.data[spans[b"IFCE"]])]
    if has_servos(interface):
        readings = ", ".join(f"{reading}u" for reading in servo_readings(interface))
        lines.append(f"#define HDE_SERVO_READINGS {{{readings}}}")
    if interface.trips:
        lines.append(f"#define HDE_TRIPS_AT {spans[b'TRIP'].start}")
        lines.append(f"#define HDE_TRIP_COUNT {len(interface.trips)}")
        arrays.append(_array("hde_trip_section", policy.data[spans[b"TRIP"]]))
    if interface.set_points:
        section = spans[b"SETP"]
        lines.append(f"#define HDE_SET_POINT_SECTION_AT {section.start}")
        lines.append(f"#define HDE_SET_POINT_SECTION_BYTES {section.stop - section.start}")
    return "\n".join([*lines, "", *arrays])


def _steering_function(interface: Interface) -> str:
    if not interface.set_points:
        return ""
    lines = [f"    /* set_points[{index}] is {_label(each)} */" for index, each in enumerate(interface.set_points)]
    return Template((FIRMWARE / "project" / "steer.c.in").read_text()).substitute(set_points="\n".join(lines))


def robot_file(interface: Interface, board: Board) -> str:
    templates = FIRMWARE / "project"
    inputs = (templates / ("inputs.cpp.in" if board.is_arduino else "inputs.c.in")).read_text()
    observations = [f"/* {_label(channel)} */" for channel in interface.with_set_points(()).observations]
    return Template((templates / "robot.c.in").read_text()).substitute(
        includes='#include <Arduino.h>\n\n#include "hde_pins.h"\n' if board.is_arduino else "",
        interface_id=interface_id(interface),
        timeout_us=default_timeout_us(interface),
        limits="\n".join(f"    HDE_NO_LIMITS, {label}" for label in observations),
        motors="\n".join(
            f"    {{{_SAFE_MODE_NAMES[safe_mode(each)]}, {float(each.safe_value)!r}f, 0}}, /* {_label(each)} */"
            for each in interface.actions
        ),
        steering=_steering_function(interface),
        inputs=Template(inputs).substitute(arm_pin=board.arm_pin, stop_pin=board.stop_pin),
        readings="\n".join(f"    observation[{index}] = 0; {label}" for index, label in enumerate(observations)),
    )
