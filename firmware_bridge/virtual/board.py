"""The firmware library in this process, with Python as its clock, its line, its sensors and its motors."""

import ctypes
import functools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ...runtime.errors import InputError
from ...runtime.format.set_point_section import encode_set_points
from ...runtime.format.trip_section import encode_trips
from ...runtime.interface.channels import Interface
from ..codegen.c_source import KERNEL_FOLDER
from ..codegen.project_sources import default_timeout_us, safe_mode, servo_readings
from ..codegen.toolchain import FIRMWARE, compile_for_host
from ..wire.protocol import MOTOR, STATUS, Status, check_fits_link

ARM_INPUT = 1
STOP_INPUT = 2

_OnSample = ctypes.CFUNCTYPE(None)
_LARGEST = float(np.finfo(np.float32).max)


def library_arguments() -> list[str | Path]:
    """What a compiler needs to build the virtual board."""
    link = FIRMWARE / "link"
    return [
        f"-I{KERNEL_FOLDER}",
        f"-I{link}",
        *KERNEL_FOLDER.glob("*.c"),
        *link.glob("*.c"),
        FIRMWARE / "hosts" / "virtual_board.c",
    ]


@functools.cache
def _library_bytes() -> bytes:
    with tempfile.TemporaryDirectory(prefix="hdedge-") as folder:
        compile_for_host(["-shared", "-fPIC", "-O1", *library_arguments()], Path(folder, "board.so"))
        return Path(folder, "board.so").read_bytes()


def _load_fresh_copy() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory(prefix="hdedge-") as folder:
        Path(folder, "board.so").write_bytes(_library_bytes())
        library = ctypes.CDLL(str(Path(folder, "board.so")))
    library.virtual_boot.argtypes = [
        ctypes.c_char_p,  # interface
        ctypes.c_size_t,
        ctypes.c_char_p,  # motors
        ctypes.c_char_p,  # limits
        ctypes.c_char_p,  # policy
        ctypes.c_size_t,
        ctypes.c_size_t,  # policy_ram_bytes
        ctypes.c_uint32,  # timeout_us
        ctypes.c_uint32,  # baud
        ctypes.c_uint8,  # lockstep
        _OnSample,
    ]
    library.virtual_boot.restype = ctypes.c_void_p
    library.virtual_poll.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
    library.virtual_poll.restype = ctypes.c_uint16
    library.virtual_applied.restype = ctypes.POINTER(ctypes.c_float)
    return library


class VirtualBoard:
    """A board in this process. Set `time_us`, `inputs` and `readings`, call `poll`, and read `motors` and `status`.

    `on_sample` runs just before the board takes the readings. With a `policy`, the board runs it. Its safe actions,
    servos, trips and set-points are those of `interface`. `steering` is what a robot file would give for the last.
    """

    def __init__(
        self,
        interface: Interface,
        *,
        policy: bytes | None = None,
        policy_ram_bytes: int = 0,
        timeout_us: int | None = None,
        limits: Sequence[tuple[float, float]] | None = None,
        slew: float = 0.0,
        baud: int = 0,
        lockstep: bool = False,
        time_us: int = 0,
        on_sample: Callable[[], None] = lambda: None,
    ) -> None:
        check_fits_link(interface)
        set_points = interface.set_points
        interface = interface.with_set_points(())
        observations = len(interface.observations)
        actions = len(interface.actions)
        library = _load_fresh_copy()
        self._library = library
        self.readings = np.ctypeslib.as_array((ctypes.c_float * observations).in_dll(library, "virtual_readings"))
        self.motors = np.ctypeslib.as_array((ctypes.c_float * actions).in_dll(library, "virtual_motors"))
        self.powered = np.ctypeslib.as_array((ctypes.c_bool * actions).in_dll(library, "virtual_powered"))
        self.steering = np.ctypeslib.as_array((ctypes.c_float * len(set_points)).in_dll(library, "virtual_steering"))
        self.steering[:] = np.nan
        self.time_us = ctypes.c_uint32.in_dll(library, "virtual_time_us")
        self.inputs = ctypes.c_uint8.in_dll(library, "virtual_inputs")
        self.drive_calls = ctypes.c_uint32.in_dll(library, "virtual_drive_calls")
        self.send_limit = ctypes.c_uint32.in_dll(library, "virtual_send_limit")  # bytes in each poll
        self.idle_us = 0
        self._sent = ctypes.addressof(ctypes.c_uint8.in_dll(library, "virtual_sent"))
        self._sent_size = ctypes.c_uint32.in_dll(library, "virtual_sent_size")
        self._on_sample = on_sample
        self._error: BaseException | None = None
        self._status_at = 0
        self.time_us.value = time_us

        # The board keeps pointers into these, and into its boot arguments.
        self._servos = np.array(servo_readings(interface), np.uint16)
        self._trips = encode_trips(interface)
        ctypes.c_void_p.in_dll(library, "virtual_servos").value = self._servos.ctypes.data
        ctypes.c_char_p.in_dll(library, "virtual_trips").value = self._trips
        ctypes.c_uint16.in_dll(library, "virtual_trip_count").value = len(interface.trips)
        self._set_points = encode_set_points(set_points)
        ctypes.c_char_p.in_dll(library, "virtual_set_point_section").value = self._set_points
        ctypes.c_size_t.in_dll(library, "virtual_set_point_section_size").value = len(self._set_points)
        ctypes.c_uint8.in_dll(library, "virtual_set_point_count").value = len(set_points)
        section = interface.to_bytes()
        self._boot_arguments = (
            section,
            len(section),
            b"".join(MOTOR.pack(safe_mode(channel), channel.safe_value, slew) for channel in interface.actions),
            np.array(limits or [(-_LARGEST, _LARGEST)] * observations, np.float32).reshape(observations, 2).tobytes(),
            policy,
            len(policy or b""),
            policy_ram_bytes,
            timeout_us or default_timeout_us(interface),
            baud,
            lockstep,
            _OnSample(self._sample),
        )
        self.boot()

    def boot(self) -> None:
        """Start afresh, as after a reset."""
        self._status_at = self._library.virtual_boot(*self._boot_arguments)
        if not self._status_at:
            raise InputError("There is not enough memory for the virtual board.")

    @property
    def applied(self) -> np.ndarray:
        """A writable view of what the board last gave each motor, where its slew limit starts. A boot ends it."""
        return np.ctypeslib.as_array(self._library.virtual_applied(), self.motors.shape)

    @property
    def status(self) -> Status:
        return Status._make(STATUS.unpack(ctypes.string_at(self._status_at, STATUS.size)))

    def poll(self, arrived: bytes = b"") -> bytes:
        """Give the board these bytes, and return what it sends."""
        self._sent_size.value = 0
        self.idle_us = self._library.virtual_poll(arrived, len(arrived))
        if error := self._error:
            self._error = None
            raise error
        return ctypes.string_at(self._sent, self._sent_size.value)

    def _sample(self) -> None:
        try:
            self._on_sample()
        except BaseException as error:  # it cannot pass through C, so `poll` raises it
            self._error = error
