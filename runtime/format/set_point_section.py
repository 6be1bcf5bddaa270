"""The SETP section of a policy file. docs/policy-format.md is the specification."""

import struct
from collections.abc import Sequence

from ..errors import InputError
from ..interface.set_points import STALE_RULES, SetPoint

_COUNT = struct.Struct("<H")
_RECORD = struct.Struct("<ffffB")  # low, high, rest, rate, stale rule
_MALFORMED = "its set-points are malformed"


def encode_set_points(set_points: Sequence[SetPoint]) -> bytes:
    records = [
        _RECORD.pack(each.low, each.high, each.rest, each.rate or 0.0, STALE_RULES.index(each.stale))
        for each in set_points
    ]
    texts = "".join(f"{each.name}\0{each.unit}\0{each.tracks or ''}\0" for each in set_points)
    return _COUNT.pack(len(set_points)) + b"".join(records) + texts.encode()


def decode_set_points(payload: bytes) -> list[SetPoint]:
    try:
        (count,) = _COUNT.unpack_from(payload)
        texts_at = _COUNT.size + count * _RECORD.size
        records = list(_RECORD.iter_unpack(payload[_COUNT.size : texts_at]))
        *texts, tail = payload[texts_at:].decode().split("\0")
    except (struct.error, UnicodeDecodeError):
        raise InputError(_MALFORMED) from None
    if not count or tail or len(texts) != 3 * count:
        raise InputError(_MALFORMED)
    set_points = []
    for index, (low, high, rest, rate, rule) in enumerate(records):
        name, unit, tracks = texts[3 * index : 3 * index + 3]
        if rule >= len(STALE_RULES):
            raise InputError(_MALFORMED)
        stale = STALE_RULES[rule]
        set_points.append(
            SetPoint(name, low, high, unit=unit, rest=rest, tracks=tracks or None, stale=stale, rate=rate or None)
        )
    return set_points
