"""The host's CPU time for a tick of twelve servos at 50 Hz, against the maker's SDK. The target is at most the SDK's.

    python benchmarks/servo_tick.py

Ours is the whole of `run_on_robot`: the control process with its policy, and the guard. The SDK's is one sync read
of the same registers and one sync write, with no policy. The servos are simulated in another process, at 1,000,000
baud and with no return delay. Both SDKs spin while they wait, so they are also run with their pyserial port made to
block. Linux only.
"""

import argparse
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import dynamixel_sdk
import numpy as np
import scservo_sdk

from common import print_table
from hdedge.firmware_bridge import run_on_robot
from hdedge.firmware_bridge.virtual.faults import Faults
from hdedge.firmware_bridge.virtual.servo_bus import VirtualServoBus
from hdedge.firmware_bridge.virtual.terminal import pseudo_terminal

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.noisy_bus import IDS, TWELVE_FILE, twelve_servo_policy
from support.servo_buses import KINDS, write_robot_toml

BAUD = 1_000_000
PERIOD_S = 0.02
WARM_UP = 20
RADIANS = math.tau / 4096


@contextmanager
def servos(kind: str) -> Iterator[tuple[str, int]]:
    """Yields their port, and their process's id."""
    bus = VirtualServoBus(kind, IDS, Faults(baud=BAUD), keep_writes=False)
    for servo in bus.servos.values():
        servo["return_delay"] = 0
    with pseudo_terminal() as (descriptor, port):
        process = multiprocessing.get_context("fork").Process(target=bus.serve, args=(descriptor, lambda: True))
        process.start()
        try:
            yield port, process.pid
        finally:
            process.kill()
            process.join()


def children_cpu_s(but: int) -> float:
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    threads = [each for child in children if int(child) != but for each in Path(f"/proc/{child}/task").iterdir()]
    assert threads, "The guard was not found."
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def our_tick_us(kind: str, port: str, servos_id: int, ticks: int) -> tuple[float, float]:
    """Of the control process, and of the guard."""
    policy = twelve_servo_policy(round(PERIOD_S * 1e6))
    act = policy.act
    marks = []
    count = 0

    def marked_act(observation: np.ndarray, elapsed: int = 1) -> np.ndarray:
        nonlocal count
        if count in (WARM_UP, WARM_UP + ticks):
            marks.append(np.array([time.process_time(), children_cpu_s(but=servos_id)]))
        count += 1
        return act(observation, elapsed)

    policy.act = marked_act
    with tempfile.TemporaryDirectory() as folder:
        robot = write_robot_toml(Path(folder), TWELVE_FILE)
        run_on_robot(policy, f"{kind}:{port}", robot=robot, arm=True, steps=WARM_UP + ticks + 1)
    control, guard = (marks[1] - marks[0]) / ticks * 1e6
    return control, guard


def feetech_exchange(port: scservo_sdk.PortHandler) -> Callable[[], None]:
    packets = scservo_sdk.sms_sts(port)
    reader = scservo_sdk.GroupSyncRead(packets, 56, 8)
    writer = scservo_sdk.GroupSyncWrite(packets, 42, 2)
    for each in IDS:
        reader.addParam(each)
        writer.addParam(each, [0, 8])

    def exchange() -> None:
        reader.txRxPacket()
        for each in IDS:
            if reader.isAvailable(each, 56, 8)[0]:
                angle = (packets.scs_tohost(reader.getData(each, 56, 2), 15) - 2048) * RADIANS
                packets.scs_tohost(reader.getData(each, 58, 2), 15)
                reader.getData(each, 63, 1)
                writer.changeParam(each, list((2048 + round(angle / RADIANS)).to_bytes(2, "little")))
        writer.txPacket()

    return exchange


def dynamixel_exchange(port: dynamixel_sdk.PortHandler) -> Callable[[], None]:
    packets = dynamixel_sdk.PacketHandler(2.0)
    reader = dynamixel_sdk.GroupSyncRead(port, packets, 128, 19)
    writer = dynamixel_sdk.GroupSyncWrite(port, packets, 116, 4)
    for each in IDS:
        reader.addParam(each)
        writer.addParam(each, [0, 8, 0, 0])

    def exchange() -> None:
        if reader.txRxPacket() == dynamixel_sdk.COMM_SUCCESS:
            for each in IDS:
                angle = (reader.getData(each, 132, 4) - 2048) * RADIANS
                reader.getData(each, 128, 4)
                reader.getData(each, 146, 1)
                writer.changeParam(each, list((2048 + round(angle / RADIANS)).to_bytes(4, "little")))
        writer.txPacket()

    return exchange


def sdk_tick_us(kind: str, name: str, ticks: int, blocks: bool) -> float:
    port = (scservo_sdk if kind == "feetech" else dynamixel_sdk).PortHandler(name)
    port.setBaudRate(BAUD)
    if blocks:
        port.ser.timeout = 0.05
    exchange = feetech_exchange(port) if kind == "feetech" else dynamixel_exchange(port)
    began = 0.0
    for tick in range(WARM_UP + ticks):
        if tick == WARM_UP:
            began = time.process_time()
        exchange()
        time.sleep(PERIOD_S - time.monotonic() % PERIOD_S)
    spent = time.process_time() - began
    port.closePort()
    return spent / ticks * 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--ticks", type=int, default=300)
    options = parser.parse_args()
    rows = []
    worst = 0.0
    for kind in KINDS:
        rounds = []
        with servos(kind) as (port, servos_id):
            for _ in range(options.rounds):
                peers = [sdk_tick_us(kind, port, options.ticks, blocks) for blocks in (False, True)]
                rounds.append([*our_tick_us(kind, port, servos_id, options.ticks), *peers])
        control, guard, sdk, blocking = map(statistics.median, zip(*rounds, strict=True))
        ours = control + guard
        worst = max(worst, ours / sdk)
        rows.append([kind, control, guard, sdk, f"{ours / sdk:.2f}", blocking, f"{ours / blocking:.2f}"])
    print_table(["bus", "control, µs", "guard, µs", "SDK, µs", "ours ÷ SDK", "blocking SDK, µs", "ours ÷ that"], rows)
    return int(worst > 1)


if __name__ == "__main__":
    sys.exit(main())
