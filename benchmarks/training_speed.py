"""Steps a second on HalfCheetah-v5 beside Stable-Baselines3's default PPO, and the memory of all our processes.

    python benchmarks/training_speed.py [STEPS]

Our time is that of the whole command, with its start-up, evaluations and checkpoints. The peer's has none of those.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import peer_sb3
from common import print_table

ENV = "HalfCheetah-v5"


def megabytes(pid: int) -> float:
    """Resident memory of a process and its children. Shared pages count once for each."""
    try:
        own = int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024
        return own + sum(
            megabytes(int(child)) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        )
    except (OSError, IndexError):
        return 0.0


def main(steps: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        began, memory = time.perf_counter(), []
        command = [sys.executable, "-m", "hdedge.cli", "train", ENV, "--steps", str(steps), "--out", folder]
        with subprocess.Popen(command, stdout=sys.stderr) as process:
            while process.poll() is None:
                memory.append(megabytes(process.pid))
                time.sleep(0.2)
        assert process.returncode == 0
        ours = steps / (time.perf_counter() - began)
    peer = max(peer_sb3.steps_per_second(peer_sb3.default_ppo(ENV, 0), 2048, 3 * 2048, threads) for threads in (1, 2))
    print_table(["hdedge steps/s", "peer steps/s", "ratio"], [[ours, peer, f"{ours / peer:.1f}×"]])
    peaks = [max(memory[: len(memory) * quarter // 4]) for quarter in (1, 2, 3, 4)]
    print_table(["peak MB by a quarter of the run", "half", "three quarters", "the end"], [peaks])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
