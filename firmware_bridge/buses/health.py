"""Words for what is wrong with a servo, and for what to do about it."""

from collections.abc import Sequence

from .bus import Servo

DEFAULT_MAX_TEMPERATURE = 65.0  # °C. The servos' own limit is 70 or more

_REMEDIES = {
    "heat": "Let it cool, and lighten its load",
    "overload": "Free its joint or lighten its load, and switch its power off and on",
    "current": "Free its joint or lighten its load, and switch its power off and on",
    "voltage": "Check that the power supply suits it, and switch that off and on",
    "encoder": "Switch its power off and on, and replace it if this comes back",
    "alert": "Switch its power off and on",
}
_WORDS = {
    "heat": "overheating",
    "overload": "overload",
    "current": "too much current",
    "voltage": "a voltage outside its limits",
    "encoder": "a failed encoder",
    "alert": "a hardware error",
}


def named(servos: Sequence[Servo]) -> str:
    names = ", ".join(f"'{servo.name}' (id {servo.id})" for servo in servos)
    return f"the servo {names}" if len(servos) == 1 else f"the servos {names}"


def max_temperature(servo: Servo) -> float:
    return servo.motor.max_temperature or DEFAULT_MAX_TEMPERATURE


def trouble(servo: Servo) -> str | None:
    """A clause without its subject."""
    if servo.faults:
        reported = " and ".join(_WORDS[fault] for fault in servo.faults)
        return f"reports {reported}, at {servo.voltage:.1f} V and {servo.temperature} °C"
    if servo.temperature > max_temperature(servo):
        return f"is overheating: {servo.temperature} °C, and its max_temperature is {max_temperature(servo):g}"
    return None


def remedy(servo: Servo) -> str:
    return _REMEDIES[servo.faults[-1] if servo.faults else "heat"]


def describe_faults(servos: Sequence[Servo]) -> str:
    return "; ".join(f"{named([servo])} {trouble(servo)}" for servo in servos) + f". {remedy(servos[0])}"
