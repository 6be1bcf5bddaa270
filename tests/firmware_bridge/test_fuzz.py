"""libFuzzer on the frame parser, the link and the policy loader, under ASan and UBSan.

HDEDGE_FUZZ_RUNS sets a longer run.
"""

import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from hdedge.firmware_bridge.codegen import project_sources
from hdedge.firmware_bridge.codegen.boards import board_named
from hdedge.firmware_bridge.codegen.c_source import KERNEL_FOLDER
from hdedge.firmware_bridge.codegen.toolchain import FIRMWARE, missing_programs
from hdedge.firmware_bridge.wire.frames import encode_frame
from hdedge.firmware_bridge.wire.protocol import HEADER, NUMBER, Message
from hdedge.runtime import (
    ActionChannel,
    Angle,
    Channel,
    Clock,
    FrontEnd,
    Gravity,
    Interface,
    LastAction,
    OutOfRange,
    Reading,
    SetPoint,
    Stuck,
    Tilt,
    Velocity,
)
from hdedge.runtime.interface.front_end import Target
from support.boards import floats, require, robot_interface
from support.models import random_policy, steered

RUNS = int(os.environ.get("HDEDGE_FUZZ_RUNS", 30_000))


def fuzz(name, folder, seeds, *arguments):
    """Returns how many edges of the code the fuzzer reached."""
    require(missing_programs(["clang"], "clang libclang-rt-dev"))
    flags = ["-std=c99", "-g", "-O1", "-fno-inline", "-Wall", "-Wextra", "-Werror", "-fno-sanitize-recover=all"]
    sources = [Path(__file__).with_name(name), *KERNEL_FOLDER.glob("*.c"), f"-I{KERNEL_FOLDER}", *arguments]
    sanitizers = "-fsanitize=fuzzer,address,undefined,float-cast-overflow"
    subprocess.run(["clang", *flags, sanitizers, *sources, "-lm", "-o", folder / "fuzzer"], check=True)
    (folder / "corpus").mkdir()
    for index, seed in enumerate(seeds):
        (folder / "corpus" / str(index)).write_bytes(seed)
    # Without address randomisation: clang 14's ASan cannot start on some kernels that have more of it.
    can_fix_addresses = subprocess.run(["setarch", "-R", "true"], capture_output=True).returncode == 0
    command = ["./fuzzer", f"-runs={RUNS}", "-seed=1", "-max_len=1024", "corpus"]
    if can_fix_addresses:
        command = ["setarch", "-R", *command]
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # it needs ptrace, and the code has no heap
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and f"Done {RUNS} runs" in done.stderr, done.stderr[-4000:]
    return int(re.findall(r"cov: (\d+)", done.stderr)[-1])


def test_the_policy_loader(tmp_path):
    mixed = Interface((Channel("x"),), (ActionChannel("a"), ActionChannel("b", low=-1, high=1, discrete=True)), 1000)
    seeds = [random_policy(mixed, dimensions=2, bits=bits, squash=bits == 16).data for bits in (8, 16, 32)]
    features = [Angle("x"), Velocity("x", wrap=8), Tilt("x", ("x", "x")), Reading("x"), LastAction("b")]
    with_front_end = replace(mixed, front_end=FrontEnd(features, history=2))
    for interface in (mixed, with_front_end):
        seeds += [random_policy(each, 1, residual=1).data for each in (interface, interface.with_base_action_inputs())]
    servo = replace(with_front_end, actions=(ActionChannel("b", rest=0.5),))
    trips = [Stuck("x", "b"), OutOfRange(Velocity("x", wrap=8), -1, 1), OutOfRange(Tilt("x", ("x", "x")), -1, 1)]
    seeds.append(random_policy(replace(servo, trips=trips), 1).data)
    walking = replace(servo, front_end=FrontEnd([Gravity(["x"] * 3, ["x"] * 3), Clock(2), Target("b", 0.1, "x")], 2))
    for interface in (mixed, walking, with_front_end.with_base_action_inputs()):
        seeds.append(random_policy(steered(interface), 1, residual=1).data)
    assert max(map(len, seeds)) <= 1024
    assert fuzz("fuzz_policy.c", tmp_path, seeds) > 300


@pytest.mark.parametrize("set_points", [[], [SetPoint("a", -1, 1), SetPoint("b", -1, 1, stale="hold", rate=9)]])
def test_the_frame_parser_and_the_link(tmp_path, set_points):
    policy = random_policy(robot_interface(2, 2).with_set_points(set_points), dimensions=2)
    (tmp_path / "hde_config.h").write_text(project_sources.config_header(policy, board_named("native")))
    (tmp_path / "hde_policy_data.h").write_text(project_sources.data_header(policy))

    def record(operation, data):
        return bytes([operation, len(data)]) + data

    def requests(*messages):
        return b"".join(record(1, HEADER.pack(kind, 1 + n, 7) + payload) for n, (kind, payload) in enumerate(messages))

    hello, tick = (Message.HELLO, b""), record(2, b"\x0a")
    command = record(1, HEADER.pack(Message.COMMAND, 1, 7) + floats(1, -1))
    pieces = [(Message.UPLOAD, NUMBER.pack(at) + policy.data[at : at + 32]) for at in range(0, len(policy.data), 32)]
    seeds = [
        b"\2" + requests(hello, (Message.ARM, b"")) + command + tick,
        b"\0" + requests(hello, (Message.DESCRIBE, bytes(4)), (Message.WATCH, b"\1"), (Message.ARM, b"")) + tick,
        b"\0" + record(0, encode_frame(HEADER.pack(Message.HELLO, 1, 7)) + b"\xff" * 100) + record(4, floats(2, 0)),
        b"\1"
        + requests(hello, (Message.BEGIN_HIL, bytes(4)), (Message.STEP, floats(0, 1, *[2] * len(set_points))))
        + tick,
        b"\1" + requests(hello, *pieces, (Message.ACTIVATE, NUMBER.pack(len(policy.data)))),
        b"\1" + record(2, b"\xff") + record(3, b"\1") + tick + record(3, b"\3"),
    ]
    steering = requests(
        hello, (Message.LIST_SET_POINTS, bytes(4)), (Message.WATCH, b"\2"), (Message.STEER, floats(3, 1))
    )
    seeds.append(
        b"\1"
        + record(2, b"\xff")
        + record(3, b"\1")
        + steering
        + tick
        + record(5, floats(-2, 0))
        + 3 * record(2, b"\xff")
    )
    includes = [f"-I{folder}" for folder in (tmp_path, FIRMWARE / "link", FIRMWARE / "hosts")]
    assert fuzz("fuzz_link.c", tmp_path, seeds, *includes, *(FIRMWARE / "link").glob("*.c")) > 300
