"""The TRIP section of a policy file, which firmware also reads. docs/policy-format.md is the specification."""

import struct
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..interface.channels import Interface
from ..interface.front_end import FEATURE_RECORD, feature_from_record, feature_to_record
from ..interface.trip_checker import StuckTerms
from ..interface.trips import OutOfRange, Stuck, TripRule

STUCK_MOTOR = 256  # in the place of a feature's kind
STUCK_SERVO = 257

_RECORD = struct.Struct(f"<{FEATURE_RECORD.size}sffI")  # what it watches, low, high, periods


def _encode_trip(trip: TripRule, interface: Interface) -> bytes:
    if isinstance(trip, OutOfRange):
        return _RECORD.pack(feature_to_record(trip.feature, *interface.names), trip.low, trip.high, 0)
    terms = StuckTerms.of(trip, interface)
    kind = STUCK_SERVO if terms.is_servo else STUCK_MOTOR
    watched = FEATURE_RECORD.pack(kind, terms.channel, terms.motor, 0, trip.tolerance, trip.effort, trip.seconds)
    return _RECORD.pack(watched, terms.low, terms.high, terms.periods)


def _decode_trip(watched: bytes, low: float, high: float, interface: Interface) -> TripRule:
    observations, actions = interface.names
    kind, channel, motor, _, tolerance, effort, seconds = FEATURE_RECORD.unpack(watched)
    if kind not in (STUCK_MOTOR, STUCK_SERVO):
        feature: Any = feature_from_record(watched, observations, actions)
        return OutOfRange(feature, low=low, high=high)
    if channel >= len(observations) or motor >= len(actions):
        raise InputError("a trip watches a channel that does not exist")
    return Stuck(observations[channel], actions[motor], effort=effort, seconds=seconds, tolerance=tolerance)


def encode_trips(interface: Interface) -> bytes:
    """Empty if the interface has none."""
    return b"".join(_encode_trip(trip, interface) for trip in interface.trips)


def with_decoded_trips(interface: Interface, payload: bytes) -> Interface:
    if not payload or len(payload) % _RECORD.size:
        raise InputError("its trips are malformed")
    trips = [_decode_trip(watched, low, high, interface) for watched, low, high, _ in _RECORD.iter_unpack(payload)]
    interface = replace(interface, trips=tuple(trips))
    if encode_trips(interface) != payload:  # a board reads the terms, and a host the settings that they come from
        raise InputError("its trips are malformed")
    return interface
