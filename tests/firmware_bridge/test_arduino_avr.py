"""The AVR boards on simavr, with Arduino's own core, libraries and bootloaders."""

import subprocess
from pathlib import Path

import pytest

from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.toolchain import build_firmware
from hdedge.firmware_bridge.emulator import start_emulator
from hdedge.firmware_bridge.hil import run_hil
from hdedge.firmware_bridge.host.hang_check import check_hang
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.project import write_sources
from hdedge.firmware_bridge.wire.line import Line
from hdedge.firmware_bridge.wire.protocol import Message, State
from support.boards import require_board, robot_interface
from support.models import random_policy

BOOTLOADERS = Path("/usr/share/arduino/hardware/arduino/avr/bootloaders")
OLD_NANO = BOOTLOADERS / "atmega/ATmegaBOOT_168_atmega328.hex"
MEGA = BOOTLOADERS / "stk500v2/stk500boot_v2_mega2560.hex"
DDRB, GPIOR1, TCCR1A = 0x24, 0x4A, 0x80

LEONARDO = """
clock_hz = 16_000_000
pins = { arm_pin = 7, stop_pin = 8 }
build = { shared = ["arduino", "arduino-avr"], programs = ["make"] }
arduino = { fqbn = "arduino:avr:leonardo", platformio = { platform = "atmelavr", board = "leonardo" } }
emulator = { program = "simavr", machine = "atmega32u4", pin_map = "D2 D3 D1 D0" }
"""
DRIVER = """#include <SPI.h>
#include <Wire.h>

inline void begin_sensor() {
    Serial.begin(9600);
    Serial.println(F("A banner that is longer than the sixty-four bytes which Serial has room for"));
    SPI.begin();
    Wire.begin();
}

inline int read_sensor() {
    Serial.println("read");
    Wire.requestFrom(0x48, 1);
    return Wire.read();
}
"""


def write_edited(policy, board, folder, edits):
    write_sources(policy, board, folder)
    robot = folder / board.robot_file
    text = robot.read_text()
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    robot.write_text(text)


class ChipClock:
    """Stands in for `time`, and moves only as the chip runs. So the host's silences are whole on a busy computer."""

    def __init__(self, chip, monkeypatch):
        self.now = 0.0
        read = Line.read

        def run_and_read(line, timeout_s):
            chip.run_for(5000)
            self.now += 0.005
            return read(line, 0)

        monkeypatch.setattr(Line, "read", run_and_read)
        monkeypatch.setattr("hdedge.firmware_bridge.link.time", self)
        monkeypatch.setattr("hdedge.firmware_bridge.host.hang_check.time", self)

    def monotonic(self):
        return self.now


@pytest.fixture(scope="module")
def policy():
    require_board("uno")
    return random_policy(robot_interface(1, 1, period_us=20_000), dimensions=4)


@pytest.mark.parametrize(("name", "bootloader"), [("nano", OLD_NANO), ("mega", MEGA)])
def test_the_handshake_gets_through_a_bootloader_and_so_does_a_hang(policy, name, bootloader, tmp_path, monkeypatch):
    board = board_named(name)
    write_sources(policy, board, tmp_path)
    image = build_firmware(board, tmp_path, "policy_on_board")
    with start_emulator(board, image, paused=True, bootloader=bootloader) as chip:
        ChipClock(chip, monkeypatch)
        with Link(chip.port, policy.interface) as link:
            check = check_hang(link, is_emulated=True)
        assert check.passed, check
        with Link(chip.port, policy.interface) as link:
            assert (link.status.state, link.status.episode) == (State.DISARMED, 0)


def test_a_hang_on_an_old_nano_lets_go_of_the_motors_and_starts_again_each_time(policy, tmp_path):
    edits = {
        "void robot_begin(void) {": "void robot_begin(void) {\nGPIOR1++;",
        "observation[0] = 0;": "observation[0] = 0;\nif (!digitalRead(2)) analogWrite(9, 200);\n"
        "while (!digitalRead(2)) {}",
    }
    write_edited(policy, board_named("nano"), tmp_path, edits)
    image = build_firmware(board_named("nano"), tmp_path, "policy_on_host")
    with start_emulator("nano", image, paused=True, bootloader=OLD_NANO) as nano:
        nano.set_pin(2, True)
        nano.run_for(2_000_000)
        for starts in (1, 2):
            assert nano.peek(GPIOR1) == starts
            nano.set_pin(2, False)
            nano.run_for(400_000)
            assert nano.peek(DDRB) and nano.peek(TCCR1A) & 0x80
            while nano.peek(GPIOR1) == starts and nano.peek(DDRB):
                nano.run_for(200)
            nano.set_pin(2, True)
            nano.run_for(50_000)
            assert not nano.peek(DDRB) and not nano.peek(TCCR1A) & 0x80
        assert nano.peek(GPIOR1) == 3


def test_wire_spi_and_a_library_that_prints_work_beside_the_link(pendulum_interface, tmp_path, monkeypatch):
    require_board("uno")
    policy = random_policy(pendulum_interface, dimensions=8)
    edits = {
        "#include <Arduino.h>": "#include <Arduino.h>\n#include <Sensor.h>\n#include <Units.h>",
        "void robot_begin(void) {": "void robot_begin(void) {\nbegin_sensor();",
        "observation[0] = 0;": "observation[0] = read_sensor() / COUNTS;",
    }
    project = tmp_path / "project"
    write_edited(policy, board_named("uno"), project, edits)
    installed = tmp_path / "my home/Arduino/libraries"
    for path, text in (
        (project / "lib/Sensor/Sensor.h", DRIVER),
        (installed / "Units/Units.h", "const float COUNTS = 4;"),
        (installed / "HdEdge/HdEdge.h", '#error "The copy of an earlier export"'),
    ):
        path.parent.mkdir(parents=True)
        path.write_text(text)
    monkeypatch.setenv("HOME", str(tmp_path / "my home"))
    with start_emulator("uno", build_firmware(board_named("uno"), project, "policy_on_board")) as uno:
        uno.attach_i2c(0x48)
        uno.set_i2c_registers(0, bytes([10] * 256))
        assert run_hil(policy, port=uno.port, env="InvertedPendulum-v5", episodes=3).passed
        with Link(uno.port) as link:
            link.watch()
            while len(link.samples) < 5:
                link.request(Message.PING)
            assert link.samples[-1].observation[0] == 2.5 and link.damaged  # by the text between the frames
            assert uno.peek(0xC4) == 2_000_000 // link.greeting.baud - 1  # UBRR0L


def test_the_sketch_builds_as_the_ide_builds_it(policy, tmp_path):
    """With none of the Makefile's flags, and not as a library."""
    board = board_named("uno")
    write_sources(policy, board, tmp_path / "project")
    (tmp_path / "build").mkdir()
    command = ["arduino-builder", "-compile", "-fqbn", board.fqbn, "-tools", "/usr/share/arduino-builder"]
    command += ["-hardware", "/usr/share/arduino/hardware", "-hardware", "/usr/share/arduino-builder"]
    command += ["-prefs", "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"]  # Debian's core needs it
    subprocess.run([*command, "-build-path", tmp_path / "build", tmp_path / "project/HdEdge/HdEdge.ino"], check=True)
    with start_emulator(board, tmp_path / "build/HdEdge.ino.elf") as uno, Link(uno.port, policy.interface) as link:
        assert link.greeting.policy_checksum == policy.checksum and link.greeting.has_watchdog


def test_a_leonardo_lets_its_core_reset_it_for_an_upload(policy, tmp_path, monkeypatch):
    """simavr has no USB host, so a pin makes the call that the core makes when its port is closed at 1200 baud."""
    (tmp_path / "leonardo").mkdir()
    (tmp_path / "leonardo/board.toml").write_text(LEONARDO)
    board = board_named(tmp_path / "leonardo")
    edits = {
        "#include <Arduino.h>": "#include <Arduino.h>\n#include <avr/wdt.h>\nstatic bool is_asked;",
        "observation[0] = 0;": "if (!is_asked && digitalRead(2)) wdt_enable(WDTO_120MS);\n"
        "is_asked = digitalRead(2);\nGPIOR1 = observation[0] = millis() / 100;",
    }
    write_edited(policy, board, tmp_path / "project", edits)
    monkeypatch.setenv("DEFINES", "-DHDE_SERIAL=Serial1")
    image = build_firmware(board, tmp_path / "project", "policy_on_host")
    with start_emulator(board, image, paused=True) as leonardo:
        leonardo.run_for(850_000)
        assert leonardo.peek(GPIOR1) == 8  # its uptime
        leonardo.set_pin(2, True)
        leonardo.run_for(50_000)
        leonardo.set_pin(2, False)
        leonardo.run_for(600_000)
        assert leonardo.peek(GPIOR1) < 6
