"""The control process's end of the pipes to the learner. Two threads do all the waiting."""

import contextlib
import os
import subprocess
import threading
from typing import IO, Any, Self, cast

from ...common.adaptation.journal import Journal
from ...common.adaptation.packet import pack, receive
from ...common.adaptation.setup import Setup
from ...common.pipes import send
from ...runtime.errors import CheckError, HdedgeError, InputError
from .messages import LearnerFailure, LearnerNews, read_message

MAX_EPISODES_IN_FLIGHT = 2  # the rest of a backlog waits in the journal
_NICENESS = 15
_INTERRUPT_CHECK_S = 0.2  # on Windows, Ctrl-C does not end a wait
_SAVING_PATIENCE_S = 120


class LearnerLink:
    """Starts `command`, and returns once the learner has accepted the setup."""

    def __init__(self, command: list[str], setup: Setup, journal: Journal) -> None:
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise InputError(f"Cannot start the learner, {command[0]}: {error.strerror}.") from None
        self._journal = journal
        self._changed = threading.Condition()
        self._news = LearnerNews(taken=-1, weights=None, settings={})  # the latest, once one has come
        self._failure: HdedgeError | None = None
        self._is_closing = False
        threading.Thread(target=self._write, args=(setup,), daemon=True).start()
        threading.Thread(target=self._read, daemon=True).start()
        try:
            self.wait_until_taken(0)
            if self.taken > len(journal):
                raise InputError(f"The learner has taken {self.taken} episodes, but the journal has {len(journal)}.")
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def taken(self) -> int:
        """The episodes that the learner is done with."""
        return self._news.taken

    @property
    def settings(self) -> dict[str, Any]:
        return self._news.settings

    def newest(self) -> tuple[int, dict[str, Any] | None]:
        """The latest weights and their version. Raises if the learner has failed."""
        news = self._news
        if self._failure:
            raise self._failure
        return news.taken, news.weights

    def give_way(self) -> None:
        """Let the control loop run before the learner, where they share a computer."""
        if hasattr(os, "setpriority"):
            with contextlib.suppress(OSError):  # it has ended, or runs as another user
                os.setpriority(os.PRIO_PROCESS, self._process.pid, _NICENESS)

    def announce(self) -> None:
        """The journal has grown."""
        with self._changed:
            self._changed.notify_all()

    def wait_until_taken(self, count: int) -> None:
        with self._changed:
            while not (self._failure or self.taken >= count):
                self._changed.wait(_INTERRUPT_CHECK_S)
        if self._failure:
            raise self._failure

    def close(self) -> None:
        """The learner saves when its input ends."""
        self._is_closing = True
        self.announce()
        try:
            self._process.wait(_SAVING_PATIENCE_S)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            self._process.kill()
            self._process.wait()

    def _fail(self, failure: HdedgeError) -> None:
        self._failure = self._failure or failure
        self.announce()

    def _write(self, setup: Setup) -> None:
        with contextlib.suppress(OSError), cast(IO[bytes], self._process.stdin) as pipe:
            send(pipe, pack(setup.to_json()))
            sent = 0

            def has_room() -> bool:
                due = max(sent, self.taken)
                return self.taken >= 0 and due < min(len(self._journal), self.taken + MAX_EPISODES_IN_FLIGHT)

            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._is_closing or has_room())
                if self._is_closing:
                    return
                sent = max(sent, self.taken) + 1
                try:
                    send(pipe, self._journal.read(sent - 1))
                except InputError as error:
                    return self._fail(error)

    def _read(self) -> None:
        try:
            with cast(IO[bytes], self._process.stdout) as pipe:
                while (tree := receive(pipe)) is not None:
                    message = read_message(tree)
                    if isinstance(message, LearnerFailure):
                        kind = InputError if message.is_bad_input else CheckError
                        return self._fail(kind(f"The learner stopped: {message.error}"))
                    self._news = message
                    self.announce()
        except InputError as error:
            return self._fail(CheckError(f"Cannot read the learner's output: {error}. It must print nothing else."))
        self._fail(CheckError(f"The learner ended, with status {self._process.wait()}."))
