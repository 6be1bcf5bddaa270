"""An environment as a stack of wrappers."""

from typing import Any

import gymnasium as gym

# What gym.make adds. They leave observations, actions and time as they are.
_PLAIN = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)


def layers_of(env: gym.Env) -> list[gym.Env]:
    """The wrappers from the outermost inward, and last the environment itself."""
    layers = [env]
    while isinstance(env, gym.Wrapper):
        env = env.env
        layers.append(env)
    return layers


def own_wrappers(env: gym.Env) -> list[gym.Wrapper]:
    """The wrappers that the user chose, from the outermost inward."""
    return [layer for layer in layers_of(env) if isinstance(layer, gym.Wrapper) and not isinstance(layer, _PLAIN)]


def is_from_gymnasium(layer: gym.Env) -> bool:
    return type(layer).__module__.startswith("gymnasium.")


def is_from_hdedge(layer: gym.Env) -> bool:
    """Whether it is a MujocoTask, or a wrapper that an --env-arg asks for."""
    return type(layer).__module__.startswith("hdedge.sim.")


def mujoco_task_setting(env: gym.Env, attribute: str) -> Any:
    """That of the MujocoTask inside, or None. In any other environment, such a name may mean something else."""
    is_task = any(base.__module__ == "hdedge.sim.mjcf.task" for base in type(env.unwrapped).__mro__)
    return getattr(env.unwrapped, attribute, None) if is_task else None


def is_real_robot(env: gym.Env) -> bool:
    """Whether it is a SerialRobotEnv, which this folder may not import."""
    return any(base.__module__.startswith("hdedge.firmware_bridge.") for base in type(env.unwrapped).__mro__)


def declared(env: gym.Env, attribute: str) -> Any:
    """The attribute of the outermost layer that has it, or None."""
    return env.get_wrapper_attr(attribute) if env.has_wrapper_attr(attribute) else None
