"""The estimate of a board's time must never be below what an emulator counts."""

import numpy as np
import pytest

from hdedge.export.publish.board_time import action_seconds
from hdedge.export.publish.budget import Budget
from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.emulator import emulate
from hdedge.firmware_bridge.hil import BoardController
from hdedge.firmware_bridge.link import Link
from hdedge.runtime import ActionChannel, Channel, Interface
from support.boards import require_board, robot_interface
from support.chips import policy_program
from support.models import random_policy, with_every_feature

CYCLES_PER_INSTRUCTION = 2
CASES = {
    "wide": (robot_interface(17, 6), 64, 8, 0),
    "residual": (robot_interface(6, 2), 16, 8, 16),
    "tiny": (robot_interface(17, 6), 1, 8, 0),
    "narrow": (robot_interface(1, 1), 64, 8, 0),
    "16 bits": (robot_interface(11, 3), 32, 16, 0),
    "float": (robot_interface(11, 3), 16, 32, 0),
    "front end": (with_every_feature(robot_interface(), history=1), 2, 8, 0),
}
COUNTED = ("uno", "cortex-m0", "cortex-m4")
UNO_CASES = ("wide", "residual", "16 bits", "front end")


def uno_seconds(policy, rows):
    with emulate(policy, "uno") as uno, Link(uno.port) as link:
        controller = BoardController(link, policy)
        controller.reset()
        controller.act_batch(rows)
        return controller.compute.summary().max / 1e6


def cortex_seconds(policy, rows, board, folder):
    program = policy_program(board, folder, policy, any_policy=True)
    counts = program.run("policy_act", rows, len(policy.interface.actions))[1]
    return CYCLES_PER_INSTRUCTION * counts.max() / board_named(board).clock_hz


@pytest.mark.parametrize(
    ("board", "case"),
    [(board, case) for board in COUNTED for case in (UNO_CASES if board == "uno" else CASES)],
)
def test_the_estimate_is_above_the_count_and_of_its_order(board, case, tmp_path):
    require_board(board)
    interface, dimensions, bits, residual = CASES[case]
    policy = random_policy(interface, dimensions, bits, squash=True, residual=residual)
    rows = np.random.default_rng(0).normal(size=(3, len(interface.observations))).astype("f")
    counted = uno_seconds(policy, rows) if board == "uno" else cortex_seconds(policy, rows, board, tmp_path)
    assert counted < action_seconds(board, policy.model) < 8 * counted


def test_servos_whose_place_a_board_cannot_read_are_named():
    readings = (Channel("seen.pos", "rad"), Channel("geared.pos", "rad"))
    servos = [
        ActionChannel("seen", rest=0.0),
        ActionChannel("geared", rest=0.0, gear=2.0),
        ActionChannel("blind", rest=0),
    ]
    model = random_policy(Interface(readings, (*servos, ActionChannel("motor")), period_us=20_000), 2).model
    (warning,) = Budget(["uno"], hz=None).warnings(model)
    assert "first arms: geared, blind." in warning and not Budget([], hz=None).warnings(model)
