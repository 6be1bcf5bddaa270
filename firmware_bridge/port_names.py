"""What `--port` names: a board's serial line, a servo bus, or the user's own class."""

from typing import NamedTuple

from ..runtime.errors import InputError, suggest

BUSES = ("feetech", "dynamixel")


class PortName(NamedTuple):
    kind: str  # "board", "class", or one of BUSES
    address: str  # a serial port, a pyserial URL, or FILE.py:CLASS


def parse_port(port: str) -> PortName:
    """A drive's letter, as in C:\\robot\\driver.py:Rover, and a URL's scheme are part of the address."""
    text = str(port)
    if not text.strip():
        raise InputError("The port's name is empty. If it comes from a variable, check that this is set.")
    prefix, colon, rest = text.partition(":")
    if prefix.lower() in BUSES:
        if not rest.strip():
            raise InputError(f"Name the adapter's port too, as in {prefix}:/dev/ttyACM0 or {prefix}:COM3.")
        return PortName(prefix.lower(), rest)
    if text.endswith((".py", ".py:")):
        raise InputError(f"Name the class too, as in --port {text.removesuffix(':')}:MyRobot")
    if text.rpartition(":")[0].endswith(".py"):
        return PortName("class", text)
    if colon and len(prefix) > 1 and prefix.isalpha() and not rest.startswith("//"):
        raise InputError(f"There is no servo bus '{prefix}'. {suggest(prefix, BUSES)}")
    return PortName("board", text)


def require_board_port(port: str) -> None:
    kind = parse_port(port).kind
    if kind != "board":
        what = "your own class" if kind == "class" else "a servo bus"
        raise InputError(
            f"This needs a board with hdedge's firmware, and {port} is {what}. "
            "Check it with `hdedge doctor`, watch it with `hdedge run --dry-run`, and drive it with `hdedge run`."
        )
