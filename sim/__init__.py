"""Run policies against Gymnasium and MuJoCo. Needs the `sim` extra."""

from ..runtime.errors import require_extra

require_extra("sim", "Simulation")

from ..common.stress_file import Stress  # noqa: E402
from .envs.curriculum import Curriculum  # noqa: E402
from .envs.fitted_task import fitted_task  # noqa: E402
from .evaluation.returns import Evaluation, evaluate  # noqa: E402
from .evaluation.run import SimRun, run_in_sim  # noqa: E402
from .evaluation.stress import stress  # noqa: E402
from .mjcf.task import MujocoTask  # noqa: E402

__all__ = [
    "Curriculum",
    "Evaluation",
    "MujocoTask",
    "SimRun",
    "Stress",
    "evaluate",
    "fitted_task",
    "run_in_sim",
    "stress",
]
