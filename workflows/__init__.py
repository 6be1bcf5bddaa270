"""Jobs that span stages."""

from .chain import ChainResult, Stage, train_chain
from .demo import DemoResult, demo

__all__ = ["ChainResult", "DemoResult", "Stage", "demo", "train_chain"]
