"""Train a policy. Needs the `train` extra. Importing this package does not import torch: workers import it too."""

from ..runtime.errors import require_extra

require_extra("train", "Training")

from .entry import train  # noqa: E402
from .runs.result import TrainResult  # noqa: E402

__all__ = ["TrainResult", "train"]
