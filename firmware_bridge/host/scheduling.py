"""Real-time priority and core pinning for the control loop, on Linux."""

import os

from ...runtime.errors import InputError


def pin_to_core(core: int) -> None:
    if not hasattr(os, "sched_setaffinity"):
        raise InputError("Pinning to a core needs Linux. Leave out --cpu.")
    try:
        os.sched_setaffinity(0, {core})
    except (OSError, OverflowError, ValueError):
        last = (os.cpu_count() or 1) - 1
        raise InputError(f"Cannot run on core {core}. Choose one from 0 to {last} that this user may use.") from None


def set_real_time_priority(priority: int) -> None:
    """Run this thread ahead of every ordinary program (SCHED_FIFO), at a priority from 1 to 99."""
    if not hasattr(os, "sched_setscheduler"):
        raise InputError("Real-time priority needs Linux. Leave out --priority.")
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
    except OSError as error:
        raise InputError(
            f"Cannot take real-time priority {priority}: {error.strerror}. Add `YOUR_USER - rtprio {priority}` to "
            f"/etc/security/limits.conf and log in again, or set LimitRTPRIO={priority} in the systemd unit."
        ) from None
