"""The Arduino library on stand-ins for the cores that cannot be emulated: their serial ports and their watchdogs."""

import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.toolchain import missing_programs
from hdedge.firmware_bridge.project import write_sources
from hdedge.firmware_bridge.wire.frames import FrameReader, encode_frame
from hdedge.firmware_bridge.wire.protocol import BODY_AT, GREETING, HEADER, STATUS, Greeting, Message, State, Status
from support.boards import require, robot_interface
from support.models import random_policy

STAND_IN = Path(__file__).parents[1] / "support" / "stand_in_core"
MAKERS_HEADERS = "esp_task_wdt.h drivers/Watchdog.h USB/PluggableUSBSerial.h IWatchdog.h WDT.h avr/wdt.h"
STRICT = ["-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
HOST_READS, HOST_STALLED, HOST_GONE = range(3)
PERIOD_US = 20_000

# Each core's macros, and the timeout of its watchdog in milliseconds.
CORES = {
    "esp32 3": ("ARDUINO_ARCH_ESP32 ESP_ARDUINO_VERSION_MAJOR=3", 500),
    "esp32 2, on USB": ("ARDUINO_ARCH_ESP32 ESP_ARDUINO_VERSION_MAJOR=2 PORT_IS_USB", 1000),
    "pico": ("ARDUINO_ARCH_RP2040 TARGET_RP2040 PORT_IS_USB", 500),
    "pico on mbed": ("ARDUINO_ARCH_RP2040 TARGET_RP2040 __MBED__ SERIAL_CDC PORT_IS_USB PORT_REPORTS_NO_ROOM", 500),
    "stm32": ("STM32_CORE_VERSION", 500),
    "uno r4 wifi": ("ARDUINO_ARCH_RENESAS PORT_REPORTS_NO_ROOM PORT_IS_UNBUFFERED", 500),
    "nano every": ("ARDUINO_ARCH_MEGAAVR", 512),
    "teensy": ("PORT_IS_USB PORT_HOLDS_BYTES PORT_HAS_SEND_NOW", 0),
    "tinyusb": ("PORT_IS_USB PORT_HOLDS_BYTES USE_TINYUSB", 0),
    "an old core": ("PORT_LACKS_ROOM_METHOD PORT_IS_UNBUFFERED", 0),
}
LOUD_BEGIN = """void robot_begin(void) {
    Serial.end();
    Serial.begin(9600);
    Serial.write(reinterpret_cast<const uint8_t *>("Sensor found\\n"), 13);"""


class Sketch:
    """The host's end of a stand-in core."""

    def __init__(self, process):
        self.process = process
        self.reader = FrameReader()
        self.number = 0
        self.is_switched_on = False
        self.longest_loop_us = 0

    def run(self, microseconds, data=b"", host=HOST_READS):
        """Returns the frames that came, as (kind, status, body)."""
        self.process.stdin.write(struct.pack("4I", microseconds, host, self.is_switched_on, len(data)) + data)
        self.process.stdin.flush()
        loop_us, self.watchdog_ms, self.unfed_us, self.baud, size = struct.unpack("5I", self.process.stdout.read(20))
        self.longest_loop_us = max(self.longest_loop_us, loop_us)
        return [
            (frame[0], Status._make(STATUS.unpack_from(frame, HEADER.size)), bytes(frame[BODY_AT:]))
            for frame in self.reader.feed(self.process.stdout.read(size))
        ]

    def request(self, kind, payload=b""):
        """It is sent only once, so a reply that is held back fails the test."""
        self.number += 1
        frames = self.run(PERIOD_US, encode_frame(HEADER.pack(kind, self.number, 7) + payload))
        [(self.status, body)] = [(status, body) for each, status, body in frames if each == Message.REPLY]
        return body


@pytest.fixture(scope="module")
def policy():
    return random_policy(robot_interface(20, 2, period_us=PERIOD_US), dimensions=8)  # a sample is over 64 bytes


@pytest.fixture(scope="module")
def project(policy, tmp_path_factory):
    """The Uno's, which has to work on any core. Its C is compiled once."""
    require(missing_programs(["gcc", "g++"], "g++"))
    folder = tmp_path_factory.mktemp("project")
    write_sources(policy, board_named("uno"), folder)
    robot = folder / "HdEdge/src/robot.cpp"
    robot.write_text(robot.read_text().replace("void robot_begin(void) {", LOUD_BEGIN))
    for name in [*MAKERS_HEADERS.split(), "Adafruit_TinyUSB.h"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    subprocess.run(["gcc", *STRICT, "-c", *folder.glob("HdEdge/src/*.c")], cwd=folder, check=True)
    return folder


def compile_sketch(project, macros, *options):
    sources = [STAND_IN / "core.cpp", *project.glob("HdEdge/src/*.cpp"), project / "HdEdge/HdEdge.ino"]
    command = ["g++", "-std=gnu++11", *STRICT, f"-I{STAND_IN}", f"-I{project}", *(f"-D{each}" for each in macros)]
    return subprocess.run([*command, *options, "-x", "c++", *sources], capture_output=True, text=True)


@pytest.mark.parametrize("core", CORES)
def test_the_library_talks_and_never_waits_for_its_host(core, project, policy, tmp_path):
    macros, watchdog_ms = CORES[core]
    built = compile_sketch(project, macros.split(), "-o", tmp_path / "sketch", *project.glob("*.o"))
    assert built.returncode == 0, built.stderr
    assert ("no watchdog on this core" in built.stderr) == (not watchdog_ms)

    with subprocess.Popen([tmp_path / "sketch"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        sketch = Sketch(process)
        sketch.run(100_000, host=HOST_GONE)
        greeting = Greeting._make(GREETING.unpack(sketch.request(Message.HELLO)))
        assert greeting.has_watchdog is bool(watchdog_ms) and sketch.baud == greeting.baud

        sketch.request(Message.BEGIN_HIL, bytes(4))
        for observation in np.random.default_rng(0).normal(size=(5, 20)).astype(np.float32):
            assert sketch.request(Message.STEP, observation.tobytes()) == policy.act_batch(observation[None]).tobytes()
        sketch.request(Message.DISARM)

        sketch.request(Message.WATCH, b"\1")
        sketch.is_switched_on = True
        assert len(sketch.run(10 * PERIOD_US)) >= 9
        for host in (HOST_STALLED, HOST_GONE):
            sketch.run(10 * PERIOD_US, host=host)
            assert len(sketch.run(10 * PERIOD_US)) >= 9
        sketch.request(Message.PING)
        assert (sketch.status.state, sketch.status.missed) == (State.ARMED, 0)
        assert sketch.longest_loop_us <= 400
        assert sketch.watchdog_ms == watchdog_ms and (sketch.unfed_us <= 400 or not watchdog_ms)
    assert process.returncode == 0


def test_an_esp32_is_never_given_the_pins_of_its_flash(project, policy, tmp_path):
    unos_pins = compile_sketch(project, ["CONFIG_IDF_TARGET_ESP32"], "-fsyntax-only")
    assert unos_pins.returncode and "Choose pins that are not the flash's" in unos_pins.stderr
    for board, target in (("esp32", "CONFIG_IDF_TARGET_ESP32"), ("esp32-c3", "CONFIG_IDF_TARGET_ESP32C3")):
        write_sources(policy, board_named(board), tmp_path / board)
        built = compile_sketch(tmp_path / board, [target], "-fsyntax-only")
        assert built.returncode == 0, built.stderr
