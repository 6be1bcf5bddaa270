"""How much `--D auto` owes to luck, by simulation: synthetic students go through the real search and gate.

    python benchmarks/search_errors.py [TRIALS]

The first table is of further attempts at the gate, where every size is as good as the last. The second is of the
sizes that whole searches end at. See gate_errors.py for the synthetic episodes.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from gate_errors import CASES, NOISY, Synthetic, synthetic_arena

from hdedge.export.options import Options
from hdedge.export.publish.attempts import last_attempt
from hdedge.export.publish.gate import Gate
from hdedge.export.publish.verdict import GateResult
from hdedge.export.search.bar import DecidedPass
from hdedge.export.search.sizes import LADDER, RUNGS_UP, steps_up
from hdedge.export.search.smallest import next_size
from hdedge.sim import seeds

TRIALS = 1000


def attempts(student: Synthetic, teacher: Synthetic, rng: np.random.Generator) -> GateResult:
    """The last verdict, if this student had been chosen, and each larger one were no better."""
    gate = Gate(synthetic_arena(teacher, rng), seeds.GATE, Options())
    return last_attempt(gate, student, [student] * len(RUNGS_UP), controller_of=lambda each: each).result


@dataclass(frozen=True)
class Students:
    """A teacher's students. What they lose is inversely as their size: 3% at D=24, and 4.5% at D=16."""

    teacher: Synthetic
    falls: float = 0.0  # of each student's episodes, besides its teacher's
    bad_fits: float = 0.0  # the chance that a fit goes wrong, and loses a further 10%

    def fit(self, size: int, rng: np.random.Generator) -> Synthetic:
        share = 1 - 0.72 / size - 0.1 * (rng.random() < self.bad_fits)
        return Synthetic(share=share, noise=self.teacher.noise, falls=self.teacher.falls + self.falls)


def search(
    fit: Callable[[int], Synthetic], teacher: Synthetic, rng: np.random.Generator, sizes: Sequence[int] = LADDER
) -> tuple[int, GateResult]:
    """The size that a search ends at, and its verdict."""
    arena = synthetic_arena(teacher, rng)
    selection = Gate(arena, seeds.SELECTION, Options())
    students = {}
    holds = {}
    while size := next_size(sizes, holds):
        students[size] = fit(size)
        _, holds[size] = DecidedPass().measure(selection, selection.contestant(students[size]))
    chosen = min((size for size in holds if holds[size]), default=sizes[-1])
    larger = ((size, fit(size)) for size in steps_up(sizes, chosen))
    gate = Gate(arena, seeds.GATE, Options())
    attempt = last_attempt(gate, (chosen, students[chosen]), larger, controller_of=lambda pair: pair[1])
    return attempt.student[0], attempt.result


SEARCHES = {
    "returns vary by 5%": Students(NOISY),
    "and one fit in ten goes wrong": Students(NOISY, bad_fits=0.1),
    "and students fall in 1%": Students(NOISY, falls=0.01),
    "and the teacher and its students fall in 1%": Students(Synthetic(noise=0.05, falls=0.01)),
    "and the teacher and its students fall in 3%": Students(Synthetic(noise=0.05, falls=0.03)),
}


def _attempts_row(name: str, trials: int, rng: np.random.Generator) -> list[str]:
    student, teacher = CASES[name]
    results = [attempts(student, teacher, rng) for _ in range(trials)]
    plain = np.mean([result.passed and result.decided for result in results])
    passed = np.mean([result.passed for result in results])
    return [name, f"{student.mean / teacher.mean:.0%}", f"{plain:.1%}", f"{passed - plain:.1%}", f"{1 - passed:.1%}"]


def _search_row(name: str, trials: int, rng: np.random.Generator) -> list[str]:
    students = SEARCHES[name]
    ends = [search(lambda size: students.fit(size, rng), students.teacher, rng) for _ in range(trials)]
    sizes = np.quantile([size for size, _ in ends], (0.1, 0.5, 0.9), method="nearest")
    return [name, *map(str, sizes), f"{np.mean([result.passed for _, result in ends]):.1%}"]


def main() -> None:
    from common import print_table

    trials = int(sys.argv[1]) if sys.argv[1:] else TRIALS
    rng = np.random.default_rng(0)
    marginal = [name for name, (student, teacher) in CASES.items() if 0.9 <= student.mean / teacher.mean < 0.975]
    print_table(
        ["every student", "truly keeps", "passed", "passed with a warning", "refused"],
        [_attempts_row(name, trials, rng) for name in marginal],
    )
    print_table(
        ["case", "D, 10th percentile", "median", "90th", "passed"],
        [_search_row(name, trials, rng) for name in SEARCHES],
    )


if __name__ == "__main__":
    main()
