"""Projects as export writes them."""

import subprocess
from dataclasses import replace

import pytest

from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.toolchain import FIRMWARE, compile_for_host, image_size
from hdedge.firmware_bridge.emulator import start_emulator
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.project import write_project, write_sources
from hdedge.runtime import ActionChannel, Channel, CheckError, InputError, Interface
from support.boards import require_board, robot_interface
from support.commands import hdedge_json
from support.models import random_policy


def test_export_adds_a_project_that_builds_and_keeps_the_users_files(pendulum_run, tmp_path):
    export = ("export", pendulum_run, "--rounds", 0, "--max-episodes", 2, "--workers", 1, "--force")
    export += ("--board", "native", "--out", tmp_path / "bundle")
    assert hdedge_json(*export)["firmware"]["native"]["built"]
    project = tmp_path / "bundle" / "firmware" / "native"
    mine = (project / "robot.c").read_text().replace("HDE_SAFE_UNDECLARED", "HDE_SAFE_OFF") + '#include "wiring.h"\n'
    (project / "robot.c").write_text(mine)
    (project / "wiring.h").write_text("/* mine too */\n")
    hdedge_json(*export)
    assert (project / "robot.c").read_text() == mine and (project / "wiring.h").exists()
    subprocess.run(["make", "--silent", "-C", project, "clean", "all", "CFLAGS=-O0"], check=True)
    with start_emulator("native", project / "build" / "policy_on_host.elf") as board, Link(board.port) as link:
        assert link.interface.actions[0].safe == "off"


def test_the_figures_are_those_of_the_toolchain(policy, tmp_path):
    require_board("cortex-m0")
    figures = write_project(policy, "cortex-m0", tmp_path, None)
    image = tmp_path / "build" / "policy_on_board.elf"
    text, data, bss = map(int, subprocess.check_output(["arm-none-eabi-size", image]).split()[6:9])
    assert figures["built"] and (figures["flash_bytes"], figures["ram_bytes"]) == (text + data, data + bss)
    assert image_size(tmp_path / "build" / "policy_on_host.elf")[1] < 1024


def test_the_arduino_library_and_the_simavr_host_compile_without_warnings(policy, tmp_path):
    require_board("uno")
    write_sources(policy, board_named("uno"), tmp_path)
    core = "/usr/share/arduino/hardware/arduino/avr"
    compiler = ["avr-g++", "-fsyntax-only", "-std=gnu++11", "-Os", "-Wall", "-Wextra", "-Werror", "-DF_CPU=16000000L"]
    for chip, variant in (("atmega328p", "standard"), ("atmega2560", "mega")):
        flags = [f"-mmcu={chip}", f"-I{core}/cores/arduino", f"-I{core}/variants/{variant}"]
        subprocess.run([*compiler, *flags, *tmp_path.glob("HdEdge/src/*.cpp")], check=True)
    # The project's own build cannot have -Werror, which would reach Arduino's libraries too.
    strict = ["avr-gcc", "-mmcu=atmega328p", "-std=gnu11", "-Os", "-Wall", "-Wextra", "-Werror", "-c"]
    subprocess.run([*strict, *tmp_path.glob("HdEdge/src/*.c")], cwd=tmp_path, check=True)
    compile_for_host(["-Werror", FIRMWARE / "hosts" / "simavr_host.c", "-lsimavr"], tmp_path / "host")


def test_a_robot_file_for_other_channels_is_kept_and_does_not_build(policy, tmp_path):
    write_sources(policy, board_named("native"), tmp_path / "old")
    swapped = replace(policy.interface, observations=policy.interface.observations[::-1])
    with pytest.warns(UserWarning, match="channels or period changed"):
        figures = write_project(random_policy(swapped), "native", tmp_path / "new", tmp_path / "old")
    assert figures["build_failed"] and not figures["built"] and not (tmp_path / "new" / "build").exists()
    assert (tmp_path / "new" / "robot.c").read_text() == (tmp_path / "old" / "robot.c").read_text()
    assert 'observation[0] = 0; /* "obs3" */' in (tmp_path / "new" / "robot.c.new").read_text()


@pytest.mark.parametrize(("dimensions", "observations", "scarce"), [(512, 4, "RAM"), (200, 100, "flash")])
def test_a_policy_that_does_not_fit_is_refused(tmp_path, dimensions, observations, scarce):
    with pytest.raises(CheckError, match=f"does not fit the uno.*bytes of {scarce}.*--D"):
        write_project(random_policy(robot_interface(observations), dimensions=dimensions), "uno", tmp_path, None)


def test_a_project_that_the_users_code_overfills_is_refused(policy, tmp_path):
    require_board("cortex-m0")
    write_sources(policy, board_named("cortex-m0"), tmp_path / "old")
    robot = tmp_path / "old" / "robot.c"
    hungry = "static volatile char history[12000];\nvoid robot_begin(void) { history[0] = 1; }"
    robot.write_text(robot.read_text().replace("void robot_begin(void) {}", hungry))
    with pytest.raises(CheckError, match="does not fit"):
        write_project(policy, "cortex-m0", tmp_path / "new", tmp_path / "old")


def test_without_a_toolchain_the_project_is_written_and_says_what_to_install(policy, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.warns(UserWarning, match="apt install .*arduino-builder"):
        figures = write_project(policy, "uno", tmp_path, None)
    assert not figures["built"] and not figures["build_failed"] and (tmp_path / figures["robot_file"]).exists()


def test_channel_names_stay_text_in_c(tmp_path):
    names = ("*/ int main; /*", "??/", "back\\", "${limits} %s", "θ")
    interface = Interface(tuple(Channel(name, name) for name in names), (ActionChannel("*/", safe=1e-7),), 10_000)
    project = tmp_path / "a folder's name"
    assert write_project(random_policy(interface), "native", project, None)["built"]
    with start_emulator("native", project / "build" / "policy_on_board.elf") as board, Link(board.port) as link:
        assert link.interface == interface


def test_what_the_link_cannot_carry_is_refused(tmp_path):
    with pytest.raises(InputError, match="up to 512 channels"):
        write_project(random_policy(robot_interface(600), dimensions=1), "native", tmp_path, None)
    with pytest.raises(InputError, match="Did you mean 'cortex-m0'"):
        write_project(random_policy(), "cortexm0", tmp_path, None)
