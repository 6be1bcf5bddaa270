"""Starts a guard where the terminal's Ctrl-C, Ctrl-Z and hang-up do not reach it."""

import os
import socket
import subprocess
import sys

from .messages import Mailbox

_COMMAND = [sys.executable, "-P", "-m", f"{__package__}"]


def start_guard() -> tuple[subprocess.Popen[bytes], Mailbox]:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}  # it imports what this process would
    ours, theirs = socket.socketpair()
    with theirs:
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
            pipe = subprocess.PIPE
            process = subprocess.Popen(_COMMAND, stdin=pipe, stdout=pipe, env=environment, creationflags=flags)
            assert process.stdin and process.stdout
            with process.stdin, process.stdout:
                # It tells its own id, since a virtual environment's python.exe only starts the real one.
                process.stdin.write(theirs.share(int(process.stdout.readline())))
        else:
            process = subprocess.Popen(
                [*_COMMAND, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
    return process, Mailbox(ours)
