"""What training does when MuJoCo's simulation blows up."""

import warnings

from ...runtime.errors import CheckError
from .statistics import RunStatistics

_FEWEST_TO_STOP = 20
_MAX_SHARE_OF_STEPS = 0.01
_MAX_SHARE_OF_EPISODES = 0.5
_EPISODES_TO_JUDGE = 200  # the first to end are the shortest, so they are no fair sample
_CAUSE = (
    "The model's time step is probably too long for its motors, springs or lightest bodies. Shorten `timestep`, use "
    'integrator="implicitfast", add joint `armature`, or check the masses and `gear`.'
)


def _count(done: RunStatistics) -> str:
    return (
        f"The simulation was unstable in {done.unstable_episodes:,} of {done.episodes:,} episodes, "
        f"over {done.steps:,} steps"
    )


def stop_if_too_unstable(done: RunStatistics) -> None:
    is_hopeless = done.unstable_episodes > _MAX_SHARE_OF_STEPS * done.steps or (
        done.episodes >= _EPISODES_TO_JUDGE and done.unstable_episodes > _MAX_SHARE_OF_EPISODES * done.episodes
    )
    if is_hopeless and done.unstable_episodes >= _FEWEST_TO_STOP:
        raise CheckError(f"{_count(done)}, so training has stopped. {_CAUSE}")


def warn_if_unstable(done: RunStatistics) -> None:
    if done.unstable_episodes:
        warnings.warn(f"{_count(done)}, and those were cut short. {_CAUSE}", stacklevel=1)
