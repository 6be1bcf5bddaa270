"""Each board is a folder: the built-in ones, and the example of a user's own."""

import configparser
import shutil
from functools import partial
from pathlib import Path

import pytest

from hdedge.export import export
from hdedge.firmware_bridge.codegen.boards import BOARD_NAMES, board_named
from hdedge.firmware_bridge.codegen.core_ahead import core_built_ahead
from hdedge.firmware_bridge.codegen.toolchain import build_firmware
from hdedge.firmware_bridge.project import write_project, write_sources
from hdedge.runtime import CheckError, InputError
from support.boards import require_board, robot_interface
from support.commands import hdedge, hdedge_json
from support.models import random_policy

ROOT = Path(__file__).parents[2]
STM32F4 = ROOT / "examples/stm32f4"
BALANCER = [ROOT / "tests/data/boards/balancer.hde", "--env", f"{ROOT}/examples/balancer/task.py:make"]
NOT_EMULATED = ["esp32", "esp32-c3", "pico", "stm32"]


@pytest.mark.parametrize(
    ("board", "chip"),
    [("uno", "atmega328p"), ("nano", "atmega328p"), ("mega", "atmega2560"), (STM32F4, "netduinoplus2")],
)
def test_the_balancer_passes_hil(board, chip):
    require_board(board)
    untimed = ["--max-latency-ms", 10_000] if board == STM32F4 else []  # QEMU's clock is this computer's
    done = hdedge("hil", *BALANCER, "--board", board, *untimed, "--json")
    assert '"mismatches": 0' in done.stdout and '"steps": 1000' in done.stdout and '"passed": true' in done.stdout
    assert chip in done.stderr


def test_hil_proves_a_watchdog_by_a_hang(pendulum_bundle):
    require_board("uno")
    report = hdedge_json("hil", pendulum_bundle, "--board", "uno", "--hang")
    assert {check["name"]: check["passed"] for check in report["checks"]}["hang"]


@pytest.mark.parametrize("board", NOT_EMULATED)
def test_hil_does_not_pass_off_another_chips_emulator(board):
    assert "has no emulator" in hdedge("hil", *BALANCER, "--board", board, status=2).stderr


@pytest.mark.parametrize("name", NOT_EMULATED)
def test_a_project_for_the_ide_and_platformio_has_its_own_pins_and_budget(name, policy, tmp_path):
    board = board_named(name)
    figures = write_project(policy, name, tmp_path)
    assert not figures["built"] and "its core's source" in figures["tested"]
    assert figures["flash_limit"] == board.flash_bytes
    assert (tmp_path / "HdEdge/HdEdge.ino").is_file()
    assert f"ARM_PIN = {board.arm_pin}, STOP_PIN = {board.stop_pin}" in (tmp_path / board.robot_file).read_text()
    settings = configparser.ConfigParser()
    settings.read(tmp_path / "platformio.ini")
    assert settings["env"]["framework"] == "arduino" and settings["env"]["board"] == board.platformio["board"]


def test_doctor_and_the_docs_say_how_far_each_board_is_tested():
    details = {check["name"]: check["detail"] for check in hdedge_json("doctor")["checks"]}
    lines = (ROOT / "docs/boards.md").read_text().splitlines()
    for board in map(board_named, BOARD_NAMES):
        assert board.how_tested in details[board.name]
        assert f"| {board.tested} |" in next(line for line in lines if line.startswith(f"| `{board.name}` |"))


def test_export_builds_a_users_board_and_leaves_its_folder_alone(pendulum_run, tmp_path):
    require_board(STM32F4)
    folder = shutil.copytree(STM32F4, tmp_path / "my board")
    board_file = folder / "board.toml"
    board_file.write_text(board_file.read_text().replace("[serial]", "[serial]\nresets_on_open = true"))
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    command = ["export", pendulum_run, "--D", 8, "--workers", 1, "--force"]
    done = hdedge(*command, "--board", folder, "--out", tmp_path / "bundle")
    assert "by its own board.toml" in done.stdout
    assert "Opening its port resets it" in done.stdout
    assert (tmp_path / "bundle/firmware/my board/build/policy_on_board.elf").is_file()
    assert "the board's own folder" in hdedge(*command, "--board", folder, "--out", folder / "bundle", status=2).stderr
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_a_bundle_rebuilds_a_users_board_only_if_they_have_named_it(pendulum_run, tmp_path, monkeypatch):
    require_board(STM32F4)
    folder = shutil.copytree(STM32F4, tmp_path / "mine")
    again = partial(export, pendulum_run, workers=1, rounds=0, force=True, out=tmp_path / "bundle")
    image = tmp_path / "bundle/firmware/mine/build/policy_on_board.elf"
    again(D=32, board=str(folder))
    first = image.read_bytes()
    assert again(D=24).firmware["mine"]["built"] and image.read_bytes() != first

    with monkeypatch.context() as patch, pytest.raises(InputError, match="not named before"):
        patch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
        again(D=32)
    shutil.rmtree(folder)
    with pytest.raises(InputError, match="has gone"):
        again(D=32)


def test_a_core_that_was_built_ahead_gives_the_same_image(policy, tmp_path):
    require_board("uno")
    with core_built_ahead(board_named("uno")) as board:
        assert list(board.core_cache.result().rglob("*.a"))
        write_project(policy, board, tmp_path / "ahead")
    assert not board.core_cache.result().exists()
    write_sources(policy, board_named("uno"), tmp_path / "plain")
    plain = build_firmware(board_named("uno"), tmp_path / "plain", "policy_on_board").with_suffix(".hex")
    assert plain.read_bytes() == (tmp_path / "ahead/build" / plain.name).read_bytes()


def edited_board(folder, old, new):
    shutil.copytree(STM32F4, folder, dirs_exist_ok=True)
    text = (folder / "board.toml").read_text()
    assert old in text
    (folder / "board.toml").write_text(text.replace(old, new))
    return folder


def test_a_users_budget_refuses_a_policy_that_does_not_fit(tmp_path):
    board = edited_board(tmp_path / "small", "flash_bytes = 1_048_576", "flash_bytes = 8000")
    with pytest.raises(CheckError, match="does not fit the small"):
        write_project(random_policy(robot_interface(), 256), board, tmp_path / "project")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("ram_bytes = 131_072", "ram_byte = 131_072", "ram_bytes"),
        ("ram_bytes = 131_072", 'ram_bytes = "128k"', "must be a whole number"),
        ("stack_bytes", "usb_delay_us", r"belongs under \[serial\]"),
        ("clock_hz = 168_000_000", "", "needs clock_hz"),
        ('"netduinoplus2"', '"a; b"', "machine must be"),
        ("version = 1", "version = 2", "Upgrade hdedge"),
        ("version = 1", "version\u00a0= 1", r"line 2.*no-break space"),
    ],
)
def test_a_mistake_in_board_toml_is_named(old, new, words, tmp_path):
    with pytest.raises(InputError, match=words):
        board_named(edited_board(tmp_path, old, new))


def test_board_toml_as_notepad_saves_it(tmp_path):
    folder = shutil.copytree(STM32F4, tmp_path / "stm32f4")
    clean = board_named(folder)
    (folder / "board.toml").write_text((STM32F4 / "board.toml").read_text(), encoding="utf-8-sig", newline="\r\n")
    assert board_named(folder) == clean
