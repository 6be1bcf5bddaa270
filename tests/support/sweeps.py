"""A task for sweeps, which a test can hold up or break by files in the folder signals/."""

from pathlib import Path

SHORT = {"steps": 2048, "D": 16, "rollout_steps": 256, "eval_episodes": 2}
EXPORT = {"keep": 0.1, "rounds": 0}
FLAGS = [
    *(f"--set={key}={value}" for key, value in SHORT.items()),
    *(f"--export={key}={value}" for key, value in EXPORT.items()),
]

# In a trial's own process, it signs in under `signals`, then does as its test asks.
_TASK = """
import multiprocessing, os, signal, sys, time, warnings
from pathlib import Path
import gymnasium as gym, mujoco, numpy as np
from reward import reward

class Reach(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, signals):
        self.signals = signals

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.target = 0, self.np_random.uniform(-1, 1, 1)
        while sys.argv[0] == "-c" and not is_trial() and (self.signals / "hang-worker").exists():
            (self.signals / "hanging").touch()
            time.sleep(0.02)
        return self.target, {}

    def step(self, action):
        gained, self.target, self.time = reward(action, self.target), self.np_random.uniform(-1, 1, 1), self.time + 1
        return self.target, gained, False, self.time >= 10, {}

def is_trial():
    on_node = Path(sys.argv[0]).name == "default_worker.py"
    return on_node or multiprocessing.parent_process() is not None

def make(signals):
    assert mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("robot.xml"))).nmesh == 1
    signals, node = Path(signals), os.environ.get("TEST_NODE")
    if is_trial():
        print("a trial's own chatter")
        (signals / f"started-{node}-{os.getpid()}").touch()
        started = len(list(signals.glob("started-*")))
        while (signals / f"hold-{node}").exists() or (signals / f"hold-{started}").exists():
            time.sleep(0.02)
        if (signals / "warn").exists():
            warnings.warn("the belt slips")
        if (signals / "die").exists() or (signals / f"die-{started}").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        if (signals / "raise").exists():
            raise RuntimeError("the gearbox jammed")
    return Reach(signals)
"""


def write_task():
    """Write the task, with a module, a model and a mesh, in the working folder. Returns its name."""
    for folder in ("robot/meshes", "signals"):
        Path(folder).mkdir(parents=True)
    Path("robot/task.py").write_text(_TASK)
    Path("robot/reward.py").write_text("def reward(action, target):\n    return -abs(action - target)[0]\n")
    model = '<mujoco><compiler meshdir="meshes"/><asset><mesh file="a.obj"/></asset></mujoco>'
    Path("robot/robot.xml").write_text(model)
    corners = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\n"
    Path("robot/meshes/a.obj").write_text(f"{corners}f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n")
    return f"{Path.cwd()}/robot/task.py:make"


def started(node="*"):
    """How many trials' processes have begun."""
    return len(list(Path("signals").glob(f"started-{node}-*")))
