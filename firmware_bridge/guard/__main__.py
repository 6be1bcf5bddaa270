"""The guard's process. It ends, with the safe action applied, when the control process closes their socket or dies."""

import contextlib
import ctypes
import gc
import os
import signal
import socket
import sys
import time

from ...runtime.errors import HdedgeError, InputError
from ..wire.protocol import State, Trip
from .console import Console
from .device import DeviceFault
from .machine import Guard
from .messages import REPLY, Mailbox
from .opening import Opening, open_device
from .user_calls import PATIENT_S, UserCalls

_LONGEST_WAIT_S = 0.05  # a signal is looked for this often, whatever the period


def _connect() -> socket.socket:
    """The other half of `launch.start_guard`."""
    if sys.platform == "win32":
        print(os.getpid(), flush=True)
        connection = socket.fromshare(sys.stdin.buffer.read())
    else:
        connection = socket.socket(fileno=int(sys.argv[1]))
    connection.set_inheritable(False)  # or a program that the user's class starts would hide this one's death
    return connection


def _keep_good_time() -> None:
    if sys.platform == "win32":
        ctypes.windll.winmm.timeBeginPeriod(1)  # its waits would be rounded up to 15.6 ms
    elif sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_FIFO:
        # A control process that spins at real-time priority must not keep its guard off the core.
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, range(os.cpu_count() or 1))
        with contextlib.suppress(OSError):
            os.sched_setparam(0, os.sched_param(os.sched_getparam(0).sched_priority + 1))
    gc.freeze()


def _catch_stop_signals() -> list[int]:
    """Returns the list to which each is added as it comes."""
    caught: list[int] = []
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: caught.append(number))
    return caught


def _open(mailbox: Mailbox, calls: UserCalls) -> Guard | None:
    while not (messages := mailbox.receive(PATIENT_S)):
        pass
    _, number, opening = messages[0]
    assert isinstance(opening, Opening)

    def refuse(fault: DeviceFault) -> None:
        mailbox.send((REPLY, number, InputError(f"{fault}.")))

    calls.on_hang = refuse
    try:
        device = open_device(opening, calls)
        guard = Guard(device, opening.name, mailbox.send)
    except DeviceFault as fault:
        refuse(fault)
        return None
    except HdedgeError as error:
        mailbox.send((REPLY, number, error))
        return None
    calls.on_hang = guard.trip_during_call
    mailbox.send((REPLY, number, (device.interface, device.limits, guard.timeout_ns)))
    return guard


def _serve(guard: Guard, mailbox: Mailbox, calls: UserCalls) -> None:
    signals = _catch_stop_signals()  # only now, in the place of any handlers that the user's libraries have set
    timeout_s = guard.timeout_ns / 1e9
    while not signals:
        wait_s = (guard.wake_ns - time.perf_counter_ns()) / 1e9
        for message in mailbox.receive(min(max(wait_s, 0), _LONGEST_WAIT_S)):
            guard.handle(message)
        calls.limit_s = timeout_s if guard.state == State.ARMED else PATIENT_S
        guard.advance()
    name = signal.Signals(signals[0]).name
    guard.trip(DeviceFault(Trip.GUARD_STOPPED, f"its guard process was ended by {name}. Start again"))


def main() -> None:
    mailbox = Mailbox(_connect())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the control process's output may be JSON
    console = Console()
    sys.stdout = console
    sys.stderr = console
    calls = UserCalls()
    try:
        if guard := _open(mailbox, calls):
            try:
                _keep_good_time()
                _serve(guard, mailbox, calls)
            finally:
                guard.shut_down()
    except EOFError:
        pass
    except DeviceFault as fault:
        print(f"Warning: as the robot was closed, {fault}. Check that its motors have stopped.")
    finally:
        console.finish()
        sys.stdout = sys.__stdout__
        sys.stderr = sys.__stderr__


if __name__ == "__main__":
    main()
