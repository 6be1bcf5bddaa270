"""The readings of a simulated robot that no servo carries, such as an IMU's, in a file beside its link."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ...runtime.errors import InputError
from ...runtime.files import StrPath, read_limited

_MAX_BYTES = 1 << 20


def _sensors_path(link: StrPath) -> Path:
    return Path(f"{os.fspath(link)}.sensors")


class SimulatedSensors:
    """Reads the sensors of `hdedge robot --bus`, by its `--link`. It can stand in robot.toml for a real source."""

    def __init__(self, link: StrPath) -> None:
        self._path = _sensors_path(link)
        if not self._path.exists():
            raise InputError(f"There is no simulated servo bus at {link}. Start one with: hdedge robot --bus")

    def read(self) -> dict[str, float]:
        """The latest value of each channel that is not a servo's position or velocity, by its name."""
        return json.loads(read_limited(self._path, _MAX_BYTES))


class SensorFile:
    """The simulation's side. A reader gets a whole sample or the one before, since each replaces the file."""

    def __init__(self, link: StrPath) -> None:
        self.path = _sensors_path(link)
        self._staging = self.path.with_name(f".{self.path.name}.partial")

    def publish(self, readings: Mapping[str, float]) -> None:
        self._staging.write_text(json.dumps(readings))  # and no fsync, as this is done in every period
        self._staging.replace(self.path)


@contextmanager
def sensor_file(link: StrPath) -> Iterator[SensorFile]:
    file = SensorFile(link)
    try:
        yield file
    finally:
        file.path.unlink(missing_ok=True)
