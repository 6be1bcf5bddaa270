"""Small adaptations of the servo."""

import sys
from contextlib import contextmanager

from . import servo
from .boards import background, wait_until

SERVO, CONTROLLER = f"{servo.__file__}:make", f"{servo.__file__}:proportional"
OFFSET = {"motor_offset": 0.3}
QUICK = {"D": 16, "critic_hidden": (32, 32), "minibatch": 64, "gamma": 0.8, "n_step": 2, "actor_lr": 0.01}
QUICK |= {"updates_per_step": 0.5}
QUICK_FLAGS = [f"--set={name}={str(value).strip('()')}" for name, value in QUICK.items()]
_HIDDEN = ("torch", "gymnasium", "mujoco", "onnx", "onnxruntime", "msgspec", "rich", "safetensors")
PLAIN_HDEDGE = [
    sys.executable,
    "-c",
    f"import sys; sys.modules.update(dict.fromkeys({_HIDDEN})); from hdedge.cli.main import main; main()",
]


@contextmanager
def servo_robot(link, timeout_ms=60_000):
    options = ("--env-arg", "motor_offset=0.3", "--link", link, "--timeout-ms", timeout_ms)
    with background("robot", "--env", SERVO, *options) as robot:
        wait_until(link.exists)
        yield robot
