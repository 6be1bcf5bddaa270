"""Run policies against Gymnasium and MuJoCo. Needs the `sim` extra."""

from ..runtime.errors import require_extra

require_extra("sim", "Simulation")

from .evaluation import Evaluation, evaluate  # noqa: E402
from .plant import SimRun, run_in_sim  # noqa: E402

__all__ = ["Evaluation", "SimRun", "evaluate", "run_in_sim"]
