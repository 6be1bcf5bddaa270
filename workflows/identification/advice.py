"""What to record or to measure next."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...runtime.interface.channels import ActionChannel
from .estimates import Estimate
from .motion import Motion
from .parameters import ParameterSpace

_ENOUGH_S = 30
_STILL = 0.02  # of the widest motion of the same kind
_MOST_NAMED = 4
# What shows each kind of parameter. The rest are often ambiguous in any log, and then make no difference.
_REVEALED_BY = {
    "damping": "both slow and fast moves, which tell it from dry friction",
    "frictionloss": "slow moves that turn round",
    "gain": "steps of several sizes",
    "servo gain": "steps of several sizes",
    "force limit": "steps that saturate the motor, if it is safe and the task will",
    "lag": "sharp steps",
    "delay": "sharp steps",
}


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _of_coverage(motion: Motion, actions: Sequence[ActionChannel]) -> list[str]:
    advice = []
    if (seconds := len(motion.time_s) * motion.step_s) < _ENOUGH_S:
        advice.append(f"Record a minute: these logs have {seconds:.0f} s.")
    if idle := [each.name for each, span in zip(actions, np.ptp(motion.actions, axis=0), strict=True) if not span]:
        advice.append(f"Record a log that drives {_listed(idle)}, whose action never changes in these.")
    spans = {motion.sensors[column].name: np.ptp(motion.readings[:, column]) for column in motion.columns("position")}
    if still := [name for name, span in spans.items() if span < _STILL * max(spans.values())]:
        advice.append(f"Record a log in which {_listed(still)} moves further, as with a higher --limit.")
    return advice


def next_steps(
    motion: Motion, actions: Sequence[ActionChannel], space: ParameterSpace, estimates: Mapping[str, Estimate]
) -> list[str]:
    advice = _of_coverage(motion, actions)
    kinds = {parameter.name: parameter.kind for parameter in space.parameters}
    anchors = dict.fromkeys(name for each in estimates.values() for name in each.relative_to[:1] if not each.determined)
    by_move: dict[str, list[str]] = {}
    for name, estimate in estimates.items():
        is_open = estimate.held and estimate.low < estimate.high
        if is_open and name not in anchors and kinds[name] in _REVEALED_BY:
            by_move.setdefault(_REVEALED_BY[kinds[name]], []).append(name)
    advice += [f"For {_listed(names)}, record {move}." for move, names in by_move.items()]
    if anchors:
        advice.append(
            f"Other values are known only relative to {_listed(anchors)}. For their true sizes, weigh or measure "
            "those, put them in the model, and name them with --hold. The motion is predicted as well without that."
        )
    return advice
