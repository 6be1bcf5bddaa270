"""The definitions that fit the C kernel to one policy. runtime/kernel/hde.h says what each does."""

import struct
from collections.abc import Sequence

from ...runtime.format.model import Block, IntegerBlock, PolicyModel
from ...runtime.format.policy_file import locate_sections
from ...runtime.interface.channels import Interface
from ...runtime.interface.front_end import FEATURE_RECORD, KINDS, feature_to_record
from ...runtime.interface.trips import OutOfRange
from ...runtime.policy import Policy

MOST_UNROLLED = 16  # features and actions together. Each takes flash of its own


def _kind_bits(features: Sequence[object]) -> int:
    return sum(1 << index for index, kind in enumerate(KINDS) if kind in map(type, features))


def _watched_kinds(interface: Interface) -> int:
    return _kind_bits([trip.feature for trip in interface.trips if isinstance(trip, OutOfRange)])


def feature_kinds(model: PolicyModel) -> int:
    """A bit for each kind of feature that its front end or its trips use."""
    front_end = model.interface.front_end
    return _kind_bits(front_end.features if front_end else ()) | _watched_kinds(model.interface)


def _has_short_phases(block: Block) -> bool:
    """As in hde_avr.h. An MLP has no phases."""
    if not isinstance(block, IntegerBlock):
        return True
    return block.bits == 8 and block.phi.shape[1] < 256 and 1 <= block.phase_shift <= 8


def _float_bits(value: float) -> str:
    return f"0x{struct.pack('>f', value).hex().upper()}UL"


def _list(name: str, rows: Sequence[Sequence[int | str]]) -> str:
    calls = [f"    EACH(statement, {', '.join(map(str, row))})" for row in rows]
    return " \\\n".join([f"#define {name}(EACH, statement)", *calls])


def _feature_rows(interface: Interface) -> list[list[int | str]]:
    if not interface.front_end:
        return []
    rows = []
    index = 0
    for feature in interface.front_end.features:
        record = feature_to_record(feature, *interface.names)
        kind, *channels, first, second, third = FEATURE_RECORD.unpack_from(record)
        rows.append([index, kind, *channels, *map(_float_bits, (first, second, third))])
        index += feature.records
    return rows


def _unrolled_lists(interface: Interface) -> list[str]:
    features = _feature_rows(interface)
    channels = [
        [index, _float_bits(each.low), _float_bits(each.high), int(each.discrete)]
        for index, each in enumerate(interface.actions)
    ]
    if len(features) + len(channels) > MOST_UNROLLED:
        return []
    return [_list("HDE_KNOWN_FEATURES", features), _list("HDE_KNOWN_CHANNELS", channels)]


def kernel_options(policy: Policy, array: str) -> str:
    """Leaves out what the policy does not use, and makes constants of the rest. `array` is the C name of its file."""
    model = policy.model
    interface = policy.interface
    front_end = interface.front_end
    parts = {
        "HDE_FLOAT_WEIGHTS": any(block.bits == 32 for block in model.blocks),
        "HDE_FEATURE_KINDS": feature_kinds(model),
        "HDE_WATCHED_KINDS": _watched_kinds(interface),
        "HDE_HISTORY": front_end is not None and front_end.history > 1,
        "HDE_CHOICES": any(action.discrete for action in interface.actions),
        "HDE_MLPS": model.blocks[0].form == "mlp",
        "HDE_RESIDUALS": model.residual is not None,
        "HDE_TRIPS": bool(interface.trips),
        "HDE_SET_POINTS": bool(interface.set_points),
    }
    spans = locate_sections(policy.data)
    blocks_at = [spans[tag].start for tag in (b"BASE", b"RELU", b"RESI") if tag in spans]  # a missing one never runs
    constants = {
        "HDE_KNOWN_BASE": f"({array} + {blocks_at[0]})",
        "HDE_KNOWN_RESIDUAL": f"({array} + {blocks_at[-1]})",
        "HDE_KNOWN_ACTIONS": len(interface.actions),
        "HDE_KNOWN_OBSERVATIONS": len(interface.observations),
        "HDE_KNOWN_SENSED": interface.feature_count - len(interface.set_points),
        "HDE_KNOWN_INPUTS": interface.feature_count,
        "HDE_KNOWN_STATE_SIZE": front_end.state_size if front_end else 0,
        "HDE_KNOWN_SHORT_PHASES": int(all(map(_has_short_phases, model.blocks))),
    }
    lines = [f"#undef {name}\n#define {name} {value:d}" for name, value in parts.items()]
    lines += [f"#define {name} {value}" for name, value in constants.items()]
    return "\n".join([*lines, *_unrolled_lists(interface)])
