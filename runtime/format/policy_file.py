"""Reads and writes policy.hde. docs/policy-format.md is the specification."""

import json
import math
import struct
import zlib
from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..interface.channels import Interface
from ..interface.contract import Contract
from ..interface.front_end import FrontEnd, LastAction
from ..twin import Twin, checksum_of_actions, known_answer_observations
from .block_section import BASE_TAGS, decode_encoder, decode_mlp, encode_block
from .model import Block, PolicyModel, Residual
from .set_point_section import decode_set_points, encode_set_points
from .trip_section import encode_trips, with_decoded_trips

FORMAT_VERSION = 1
MAGIC = b"HDE\x1a"
MAX_FILE_BYTES = 2**24
MAX_META_BYTES = 2**16
KNOWN_ANSWER_SEED = 1

_HEADER = struct.Struct("<4sII")
_SECTION = struct.Struct("<4sI")
_KNOWN_ANSWER = struct.Struct("<II")
_GEAR = struct.Struct("<Hf")  # a servo's reading, and its action for each unit of that
_BY_NAME = 0xFFFF
_NO_READING = 0xFFFE
_REQUIRED_TAGS = (b"IFCE", b"RNGE", b"TEST")
_OPTIONAL_TAGS = (b"FRNT", b"BASE", b"RELU", b"RESI", b"CNTR", b"REST", b"rest", b"gear", b"TRIP", b"SETP", b"meta")
_KNOWN_TAGS = (*_REQUIRED_TAGS, *_OPTIONAL_TAGS)


@dataclass(frozen=True)
class PolicyFile:
    """A decoded policy file: its model, and what identifies and tests it."""

    model: PolicyModel
    version: int
    checksum: int
    test_seed: int
    test_checksum: int


def join_sections(sections: dict[bytes, bytes]) -> bytes:
    body = b"".join(_SECTION.pack(tag, len(data)) + data + bytes(-len(data) % 4) for tag, data in sections.items())
    size = _HEADER.size + len(body) + 4
    if size > MAX_FILE_BYTES:
        raise InputError(f"The policy would take {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}. Lower D.")
    content = _HEADER.pack(MAGIC, FORMAT_VERSION, size) + body
    return content + zlib.crc32(content).to_bytes(4, "little")


def _check_envelope(data: bytes) -> int:
    if not MAGIC.startswith(data[:4]):
        raise InputError("it is not an hdedge policy file. Pass a bundle or its policy.hde")
    if len(data) < _HEADER.size + 4:
        raise InputError(f"it is cut short, at {len(data)} bytes. Copy it again")
    _, version, size = _HEADER.unpack_from(data)
    if version > FORMAT_VERSION:
        raise InputError(f"its format version, {version}, is newer than {FORMAT_VERSION}. Upgrade hdedge")
    if size > MAX_FILE_BYTES:
        raise InputError(f"it claims a size of {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}. Copy it again")
    if size != len(data):
        fault = "cut short" if len(data) < size else "too long"
        raise InputError(f"it is {fault}: {len(data)} bytes where its header says {size}. Copy it again")
    if zlib.crc32(data[:-4]) != int.from_bytes(data[-4:], "little"):
        raise InputError("its checksum is wrong, so it is damaged. Copy it again")
    if version == 0 or size % 4:
        raise InputError("its header is malformed")
    return version


def locate_sections(data: bytes) -> dict[bytes, slice]:
    """Where the payloads lie of the sections that this version knows."""
    sections = {}
    at = _HEADER.size
    end = len(data) - 4
    while at < end:
        tag, size = _SECTION.unpack_from(data, at)
        at += _SECTION.size
        if size > end - at or tag in sections:
            raise InputError(f"its section {tag.decode('latin-1')!r} is repeated or runs past the end")
        if tag in _KNOWN_TAGS:
            sections[tag] = slice(at, at + size)
        elif not tag[0] & 0x20:
            raise InputError(f"it needs the section {tag.decode('latin-1')!r}, unknown to this version. Upgrade hdedge")
        at += size + -size % 4
    return sections


def split_sections(data: bytes) -> dict[bytes, bytes]:
    return {tag: data[span] for tag, span in locate_sections(data).items()}


def _decode_meta(payload: bytes) -> dict:
    try:
        meta = json.loads(payload) if len(payload) <= MAX_META_BYTES else None
    except (ValueError, RecursionError):
        meta = None
    if not isinstance(meta, dict) or not all(isinstance(meta.get(key, {}), dict) for key in ("env", "gate")):
        raise InputError(f"its metadata is not a JSON object of up to {MAX_META_BYTES:,} bytes")
    return meta


def _rest_sections(interface: Interface) -> dict[bytes, bytes]:
    """The rest poses, under a tag that an earlier reader may skip only if it then computes the same actions."""
    if all(action.rest is None for action in interface.actions):
        return {}
    features = interface.front_end.features if interface.front_end else ()
    remembered = {feature.channel for feature in features if isinstance(feature, LastAction)}
    changes_arithmetic = any(
        action.name in remembered and action.neutral != replace(action, rest=None).neutral
        for action in interface.actions
    )
    rests = np.array([np.nan if action.rest is None else action.rest for action in interface.actions], "<f4")
    return {b"REST" if changes_arithmetic else b"rest": rests.tobytes()}


def _with_rests(interface: Interface, sections: dict[bytes, bytes]) -> Interface:
    payload = sections.get(b"REST", sections.get(b"rest"))
    if payload is None:
        return interface
    if len(payload) != 4 * len(interface.actions):
        raise InputError("its rest poses are malformed")
    actions = [
        action if math.isnan(rest) else replace(action, rest=rest)
        for action, (rest,) in zip(interface.actions, struct.iter_unpack("<f", payload), strict=True)
    ]
    return replace(interface, actions=tuple(actions))


def _gear_sections(interface: Interface) -> dict[bytes, bytes]:
    """How each servo's place is read, unless all are read as NAME.pos. No action depends on it."""
    if all(action.reading is None and action.gear == 1 for action in interface.actions):
        return {}
    indices = {name: index for index, name in enumerate(interface.names[0])} | {None: _BY_NAME, "": _NO_READING}
    records = [_GEAR.pack(indices.get(action.reading, _NO_READING), action.gear) for action in interface.actions]
    return {b"gear": b"".join(records)}


def _with_gears(interface: Interface, payload: bytes) -> Interface:
    names = dict(enumerate(interface.names[0])) | {_BY_NAME: None, _NO_READING: ""}
    is_whole = len(payload) == _GEAR.size * len(interface.actions)
    if not is_whole or any(index not in names for index, _ in _GEAR.iter_unpack(payload)):
        raise InputError("its servos' readings are malformed")
    actions = [
        replace(action, reading=names[index], gear=gear)
        for action, (index, gear) in zip(interface.actions, _GEAR.iter_unpack(payload), strict=True)
    ]
    return replace(interface, actions=tuple(actions))


def encode(model: PolicyModel) -> bytes:
    answer = checksum_of_actions(Twin(model).act_batch(known_answer_observations(model, KNOWN_ANSWER_SEED)))
    meta = json.dumps(model.meta | model.interface.layouts_to_json(), separators=(",", ":"), allow_nan=False).encode()
    if len(meta) > MAX_META_BYTES:
        raise InputError(
            f"The policy's metadata is over {MAX_META_BYTES:,} bytes. Shorten the environment's arguments."
        )
    interface = model.interface
    sections = {b"IFCE": interface.to_bytes(), b"RNGE": model.ranges.astype("<f4").tobytes()}
    if interface.front_end:
        sections[b"FRNT"] = interface.front_end.to_bytes(*interface.names)
    sections |= _rest_sections(interface) | _gear_sections(interface)
    if interface.trips:
        sections[b"TRIP"] = encode_trips(interface)
    if interface.set_points:
        sections[b"SETP"] = encode_set_points(interface.set_points)
    if model.base:
        sections[BASE_TAGS[model.base.form]] = encode_block(model.base)
    if model.residual:
        sections |= {b"RESI": encode_block(model.residual.block), b"CNTR": model.residual.contract.to_bytes()}
    return join_sections(sections | {b"TEST": _KNOWN_ANSWER.pack(KNOWN_ANSWER_SEED, answer), b"meta": meta})


def _decode_base(sections: dict[bytes, bytes]) -> Block | None:
    if b"RELU" not in sections:
        return decode_encoder(sections[b"BASE"]) if b"BASE" in sections else None
    if b"BASE" in sections:
        raise InputError("it has two bases")
    return decode_mlp(sections[b"RELU"])


def decode(data: bytes) -> PolicyFile:
    """Raises InputError with a clause that says what is wrong with the file."""
    version = _check_envelope(data)
    sections = split_sections(data)
    if missing := [tag for tag in _REQUIRED_TAGS if tag not in sections]:
        raise InputError(f"it has no {missing[0].decode()} section")
    if len(sections[b"TEST"]) != _KNOWN_ANSWER.size or len(sections[b"RNGE"]) % 8:
        raise InputError("its known-answer test or its ranges are malformed")
    meta = _decode_meta(sections.get(b"meta", b"{}"))
    layouts = Interface.layouts_from_json(meta)
    interface = _with_rests(Interface.from_bytes(sections[b"IFCE"]), sections)
    base = _decode_base(sections)
    if base is None and b"RESI" not in sections and b"CNTR" not in sections:
        raise InputError("it has no BASE section")
    interface = replace(interface, base_action_inputs=base is None)
    if b"SETP" in sections:
        interface = interface.with_set_points(decode_set_points(sections[b"SETP"]))
    if b"gear" in sections:
        interface = _with_gears(interface, sections[b"gear"])
    if b"TRIP" in sections:
        interface = with_decoded_trips(interface, sections[b"TRIP"])
    residual = None
    front_end = FrontEnd.from_bytes(sections[b"FRNT"], *interface.names) if b"FRNT" in sections else None
    if b"RESI" in sections or b"CNTR" in sections:
        residual = Residual(decode_encoder(sections.get(b"RESI", b"")), Contract.from_bytes(sections.get(b"CNTR", b"")))
    model = PolicyModel(
        interface=replace(interface, **layouts, front_end=front_end),
        base=base,
        ranges=np.frombuffer(sections[b"RNGE"], "<f4").reshape(-1, 2),
        meta={key: value for key, value in meta.items() if key not in layouts},
        residual=residual,
    )
    test_seed, test_checksum = _KNOWN_ANSWER.unpack(sections[b"TEST"])
    checksum = int.from_bytes(data[-4:], "little")
    return PolicyFile(model, version=version, checksum=checksum, test_seed=test_seed, test_checksum=test_checksum)
