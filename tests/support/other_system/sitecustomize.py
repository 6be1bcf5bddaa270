"""With this folder on PYTHONPATH, hdedge's modules see the standard library of HDEDGE_TEST_SYSTEM, in every process.

Other packages still see Linux, since their compiled parts are Linux's.
"""

import builtins
import os
import select
import signal
import socket
import sys
from types import SimpleNamespace

SYSTEM = os.environ["HDEDGE_TEST_SYSTEM"]
LINUX_CALLS = [name for name in dir(os) if name.lower().startswith(("sched_", "posix_fa", "memfd", "pidfd", "eventfd"))]
LINUX_CALLS += ["fdatasync", "pipe2"]
UNIX_CALLS = """fork forkpty openpty mkfifo setsid setpgid getpgid getpgrp killpg tcgetpgrp getuid geteuid nice uname
    getloadavg sysconf fpathconf fchmod chown setpriority O_NONBLOCK O_NOCTTY O_DIRECTORY O_NOFOLLOW set_blocking"""
UNIX_SIGNALS = "SIGHUP SIGKILL SIGQUIT SIGSTOP SIGCONT SIGUSR1 SIGUSR2 SIGALRM SIGPIPE pthread_sigmask alarm setitimer"
UNIX_MODULES = ("termios", "tty", "pty", "fcntl", "resource", "grp", "pwd")


class Changed:
    """A module without some names, and with other values for others."""

    def __init__(self, module, without=(), **values):
        vars(self).update(values, _module=module, _without=without)

    def __getattr__(self, name):
        if name in self._without:
            raise AttributeError(f"{SYSTEM} has no {self._module.__name__}.{name}")
        return getattr(self._module, name)

    def __setattr__(self, name, value):
        setattr(self._module, name, value)


def select_sockets(*lists_and_timeout):
    if not all(isinstance(each, socket.socket) for part in lists_and_timeout[:3] for each in part):
        raise OSError("On Windows, select takes only sockets")
    return select.select(*lists_and_timeout)


def open_no_folder(path, *arguments, **options):
    if os.path.isdir(path):
        raise PermissionError("On Windows, a folder cannot be opened")
    return os.open(path, *arguments, **options)


modules = {"sys": Changed(sys, platform=SYSTEM), "os": Changed(os, LINUX_CALLS)}
if SYSTEM == "win32":
    modules |= dict.fromkeys(UNIX_MODULES) | {
        "os": Changed(os, [*LINUX_CALLS, *UNIX_CALLS.split()], name="nt", open=open_no_folder),
        "signal": Changed(signal, UNIX_SIGNALS.split(), SIGBREAK=signal.SIGUSR2),
        "select": Changed(select, ["poll", "epoll"], select=select_sockets),
        "msvcrt": SimpleNamespace(LK_NBLCK=2, locking=lambda *_: None, kbhit=lambda: False),
    }
usual_import = builtins.__import__


def import_for_hdedge(name, globals=None, locals=None, fromlist=(), level=0):
    if level or name not in modules or not ((globals or {}).get("__package__") or "").startswith("hdedge"):
        return usual_import(name, globals, locals, fromlist, level)
    if modules[name] is None:
        raise ModuleNotFoundError(f"No module named {name!r}")
    return modules[name]


builtins.__import__ = import_for_hdedge
