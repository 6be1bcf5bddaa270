"""What every stand-in for a serial `Line` shares."""


class FakeLine:
    """A subclass gives `write`, which adds to `_arrived`, and `_wait`, which lets its own time pass."""

    _arrived = b""

    def read(self, timeout_s):
        self._wait(timeout_s)
        arrived, self._arrived = self._arrived, b""
        return arrived

    def try_baud(self, baud):
        return True

    def close(self):
        pass
