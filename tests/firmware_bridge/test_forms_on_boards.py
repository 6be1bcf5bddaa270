"""Front ends and residuals in real firmware."""

import numpy as np
import pytest

from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.toolchain import build_firmware, image_size
from hdedge.firmware_bridge.emulator import emulate, start_emulator
from hdedge.firmware_bridge.hil import BoardController
from hdedge.firmware_bridge.host.upload import upload_over
from hdedge.firmware_bridge.link import Link
from hdedge.firmware_bridge.project import write_sources
from hdedge.runtime import Policy
from hdedge.runtime.format.policy_file import encode
from support.boards import require_board, robot_interface
from support.models import FORMS, furuta_interface, random_policy, walking, wild_observations

ARM_PIN, GPIOR0 = 7, 0x3E


def play_two_episodes(link, policy, rows):
    controller = BoardController(link, policy)
    for episode in np.array_split(rows, 2):
        controller.reset()
        controller.act_batch(episode)
    link.disarm_if_possible()
    assert (controller.steps, controller.mismatches) == (len(rows), 0), controller.first_mismatch
    return controller


@pytest.mark.parametrize("board", ["cortex-m0", "cortex-m4"])
def test_a_cortex_m_gives_the_same_bits_flashed_and_uploaded(board):
    require_board(board)
    flashed, uploaded = (Policy(encode(FORMS[form](robot_interface(3, 3), 9))) for form in ("residual", "both"))
    with emulate(flashed, board) as emulator, Link(emulator.port) as link:
        play_two_episodes(link, flashed, wild_observations(20, 3))
        upload_over(link, uploaded)
        play_two_episodes(link, uploaded, wild_observations(100, 3))


def test_the_uno_gives_the_same_bits_for_every_feature_and_an_outside_base():
    require_board("uno")
    policy = Policy(encode(FORMS["outside base and front end"](robot_interface(3, 3))))
    with emulate(policy, "uno") as uno, Link(uno.port) as link:
        play_two_episodes(link, policy, wild_observations(60, 6))


@pytest.mark.parametrize("board", ["uno", "cortex-m0", "cortex-m4"])
def test_a_board_gives_the_same_bits_for_set_points_gravity_a_clock_and_steps(board):
    require_board(board)
    policy = random_policy(walking(robot_interface(3, 3), history=2), 9)
    with emulate(policy, board) as emulator, Link(emulator.port) as link:
        play_two_episodes(link, policy, wild_observations(60, 5))


def test_a_furuta_policy_with_a_residual_fits_the_uno_and_starts_afresh_each_time_it_is_armed(tmp_path):
    require_board("uno")
    policy, board = random_policy(furuta_interface(), 32, residual=32), board_named("uno")
    write_sources(policy, board, tmp_path)
    robot = tmp_path / board.robot_file
    robot.write_text(robot.read_text().replace("(void)value;", "GPIOR0 = 128 + 10 * value;"))
    image = build_firmware(board, tmp_path, "policy_on_board")
    flash, static_ram = image_size(image)
    with start_emulator("uno", image) as uno:
        with Link(uno.port) as link:
            counts = 1e6 + np.random.default_rng(0).integers(-40, 40, (20, 2)).cumsum(0)
            assert play_two_episodes(link, policy, counts).compute.summary().max < 7500  # simavr counts cycles
        policy.reset()
        expected = [int(128 + 10 * action) for action in policy.act_batch(np.zeros((3, 2)))[:, 0]]
        assert len(set(expected)) == 3
        for _ in range(2):
            uno.run_for(100_000)
            uno.set_pin(ARM_PIN, False)
            driven = [128]
            while len(driven) < 4:
                uno.run_for(2000)
                driven += {uno.peek(GPIOR0)} - {driven[-1]}
            assert driven[1:] == expected
            uno.set_pin(ARM_PIN, True)
        assert flash <= 20 * 1024 and static_ram + uno.stack_bytes() <= 1536
