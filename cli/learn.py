import os
import signal
import sys
from pathlib import Path

import click

from ..runtime.errors import InputError, require_extra
from . import common


@click.command()
@click.argument("folder", type=common.PATH)
def command(folder: Path) -> None:
    """Be the learner of `hdedge adapt --learner`, on standard input and output. FOLDER keeps its checkpoint."""
    if sys.stdin.isatty():
        raise InputError('`hdedge adapt` starts this command, as in: --learner "ssh laptop hdedge learn runs/robot"')
    require_extra("train", "The learner")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the control process decides when to stop
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing that is printed can corrupt the pipe
    from ..workflows.adaptation.learner import serve_learner

    sys.exit(0 if serve_learner(folder, sys.stdin.buffer, replies) else 1)
