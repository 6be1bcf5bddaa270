"""Whether copies of an environment in one process leave each other alone. On PyBullet's default client they do not."""

import numpy as np

from ...runtime.errors import HdedgeError
from ...runtime.interface.heads import Heads
from ..mjcf.batch import steps_on_batch
from .batched import BatchedEnv
from .global_random import seed_global_streams
from .spec import EnvSpec

_STEPS = 12
_GENTLE = 0.2  # of each action's travel
_FIRST = np.array([0])


def _actions(env: BatchedEnv, seed: int) -> np.ndarray:
    heads, rng = Heads(env.interface.actions), np.random.default_rng(seed)
    neutral = np.array([channel.neutral for channel in env.interface.actions], np.float32)
    unit = heads.to_unit(neutral) + rng.uniform(-_GENTLE, _GENTLE, (_STEPS, heads.channels))
    for channel, logits in heads.discrete:
        unit[:, channel] = rng.integers(logits.stop - logits.start, size=_STEPS)
    return heads.to_actions(unit).astype(np.float32)


def _trace(env: BatchedEnv, neighbour: BatchedEnv | None) -> list[bytes]:
    """What `env` observes and earns, while its neighbour plays another episode in between."""
    env.reset(0, seed=0)
    neighbour_has_ended = True
    trace = [env.observations.tobytes()]
    for number, (action, other_action) in enumerate(zip(_actions(env, 0), _actions(env, 1), strict=True)):
        if neighbour:
            if neighbour_has_ended:
                neighbour.reset(0, seed=1)
            neighbour_has_ended = bool(neighbour.step(_FIRST, other_action[None]).episodes)
        seed_global_streams(number)  # copies may share these without harm
        step = env.step(_FIRST, action[None])
        trace.append(step.observations.tobytes() + step.rewards.tobytes())
        if step.episodes:
            break
    return trace


def copies_are_independent(spec: EnvSpec) -> bool:
    """An environment that does not repeat from its seed cannot be told, and counts as independent."""
    with BatchedEnv(spec, 1, live=True) as env:
        if steps_on_batch(env.env):
            return True
        alone = _trace(env, None)
        repeats = _trace(env, None) == alone
        try:
            neighbour = BatchedEnv(spec, 1, live=True)
        except HdedgeError:
            raise
        except Exception:  # each simulator refuses a second copy in its own way
            return False
        with neighbour:
            return not repeats or _trace(env, neighbour) == alone
