"""The quadruped's MPU6050 on a Pi's I2C pins, as robot.toml's source of readings. It has not met a real chip.

Install smbus2, and turn I2C on in raspi-config. Mount the chip flat, with its x forward and its y to the left.
"""

import struct
import time

from smbus2 import SMBus  # pyright: ignore[reportMissingImports]

SETTINGS = {
    0x6B: 0x01,  # wake, on the gyro's clock
    0x1A: 0x03,  # sample at 1 kHz, and filter to about 42 Hz
    0x1B: 0x08,  # ±500 °/s, as GYRO_COUNTS in task.py
    0x1C: 0x08,  # ±4 g, as ACCEL_COUNTS
    0x38: 0x01,  # flag each new sample. A chip that has lost its power, and so these settings, flags none
}
STATUS = 0x3A
DATA_READY = 0x01
SAMPLE = struct.Struct(">B3h2x3h")  # the status, the accelerometer, the temperature and the gyro
STILL_SAMPLES = 64
STILL_COUNTS = 130  # 2 °/s


class Imu:
    """The robot must be still while this is made, since it then finds the gyro's zero."""

    def __init__(self, bus: int = 1, address: int = 0x68) -> None:
        self._bus = SMBus(bus)
        self._address = address
        for register, value in SETTINGS.items():
            self._bus.write_byte_data(address, register, value)
        time.sleep(0.1)  # for the gyro to settle
        self._gyro_zero = self._find_gyro_zero()

    def read(self) -> dict[str, int] | None:
        """None skips a turn, and five in a row trip the robot. So does a chip that a brown-out has put to sleep."""
        sample = self._sample()
        if sample is None:
            return None
        accel, gyro = sample
        readings = {f"accel.{axis}": count for axis, count in zip("xyz", accel, strict=True)}
        for axis, count, zero in zip("xyz", gyro, self._gyro_zero, strict=True):
            readings[f"gyro.{axis}"] = count - zero
        return readings

    def close(self) -> None:
        self._bus.close()

    def _sample(self) -> tuple[list[int], list[int]] | None:
        try:
            block = self._bus.read_i2c_block_data(self._address, STATUS, SAMPLE.size)
        except OSError:
            return None
        status, *counts = SAMPLE.unpack(bytes(block))
        return (counts[:3], counts[3:]) if status & DATA_READY else None

    def _find_gyro_zero(self) -> list[int]:
        rates = []
        for _ in range(STILL_SAMPLES):
            time.sleep(0.002)
            if sample := self._sample():
                rates.append(sample[1])
        if len(rates) < STILL_SAMPLES / 2:
            raise RuntimeError("the MPU6050 gives few readings. Check its wires")
        axes = list(zip(*rates, strict=True))
        if any(max(axis) - min(axis) > STILL_COUNTS for axis in axes):
            raise RuntimeError("the robot moved while its gyro's zero was found. Put it down, and start again")
        return [round(sum(axis) / len(axis)) for axis in axes]
