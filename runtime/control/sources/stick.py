"""What keys and a gamepad share: a position from -1 to 1 for each set-point."""

from ...interface.set_points import SetPoint


def value_at(set_point: SetPoint, position: float) -> float:
    """-1 is the lowest value, 0 is rest, and 1 is the highest."""
    bound = set_point.high if position > 0 else set_point.low
    return set_point.rest + abs(position) * (bound - set_point.rest)


def moved(set_point: SetPoint, position: float, change: float) -> float:
    """It stops at rest if that is an end of the range, so that the way back has no dead travel."""
    lowest = -1.0 if set_point.low < set_point.rest else 0.0
    highest = 1.0 if set_point.rest < set_point.high else 0.0
    return min(max(round(position + change, 9), lowest), highest)  # rounded, so that as many steps back are rest
