"""PPO on a pruned student, with its teacher's critic."""

import tempfile
from pathlib import Path

from msgspec.structs import replace

from ...common.float_block import FloatBlock
from ...runtime.errors import InputError
from ...sim.envs.independence import copies_are_independent
from ...train.entry import run_plan
from ...train.models.snapshots import hd_block_of
from ...train.runs.checkpoint import Checkpoint
from ...train.runs.folder import own_best_checkpoint
from ...train.runs.plan import Plan
from ...train.settings.auto import settle
from ...train.settings.config import Config, PPOConfig
from ...train.settings.parsing import make_config
from ..options import Options
from ..teachers.teacher import Teacher

_RATE_SHARE = 0.3  # for a student that is distilled, and so near its optimum already


def finetune_config(teacher: Teacher, options: Options, dimensions: int) -> Config:
    if teacher.checkpoint is None:
        raise InputError(
            "--finetune goes on with a run's critic, and this teacher has none. Use more --rounds instead."
        )
    config = make_config(teacher.checkpoint.config)
    if not isinstance(config, PPOConfig):
        raise InputError(f"--finetune goes on with PPO, and this run used {config.algo}. Use more --rounds instead.")
    share = 1.0 if options.prune == "norm" and options.rounds == 0 else _RATE_SHARE
    rates = {name: share * getattr(config, name) for name in ("actor_lr", "phi_lr", "log_std_lr")}
    rates["actor_lr"] *= (config.D / dimensions) ** 0.5  # fewer weights must each move further to change an action
    return replace(
        config,
        **rates,
        D=dimensions,
        steps=options.finetune,
        seed=options.seed,
        workers=options.workers,
        device="cpu",
        update="torch" if config.update == "torch" else "auto",  # this machine may lack the C extension
        actor="hd",
        encoder="learned",
        eval_every=0,
        eval_seed=None,
        checkpoint_every=0,
        best_by="evaluation",
        prune_to=(),
    )


def finetune(student: FloatBlock, teacher: Teacher, options: Options) -> FloatBlock:
    assert teacher.checkpoint
    config = settle(
        finetune_config(teacher, options, student.dimensions),
        teacher.interface,
        is_mjcf_batch=False,  # it would only choose the number of copies, which the teacher's run has done
        allows_many_copies=copies_are_independent(teacher.spec),
    )
    with tempfile.TemporaryDirectory() as folder:
        plan = Plan(
            config=config,
            spec=teacher.spec,
            interface=teacher.interface,
            folder=Path(folder),
            truth=teacher.checkpoint.truth,
            init=teacher.checkpoint,
            init_actor=student,
        )
        if run_plan(plan, progress=False).interrupted:
            raise KeyboardInterrupt
        return hd_block_of(Checkpoint.load(own_best_checkpoint(Path(folder))).actor) or student
