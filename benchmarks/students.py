"""Return against bytes and instructions, for each form of student.

    python benchmarks/students.py TEACHER [--env ENV] [--sizes 750,2000,4000]

A size counts the weights and their scales, without the file's names and records. Each student is a whole
`hdedge export --max-bytes`, with one optimiser and as many rounds as it can use, and "hdedge" is that with no `--form`.
The linear policy has the same rounds, and stays in floats. Returns are of 100 episodes that chose nothing, and
instructions are an emulator's. The curve is written beside the results, as SVG.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from common import RESULTS, measured, print_table
from hdedge.export import export
from hdedge.export.options import Options
from hdedge.export.publish.file_size import most_bytes
from hdedge.export.search.forms import blank_student
from hdedge.export.search.shrink import STAGES_FROM_OTHER, first_states
from hdedge.export.student.distil import Distiller
from hdedge.export.teachers.foreign import foreign_teacher, is_foreign
from hdedge.export.teachers.teacher import Teacher, teacher_from_run
from hdedge.runtime import Policy, load_policy
from hdedge.runtime.format.block_section import encode_block
from hdedge.sim.evaluation.returns import Evaluation
from hdedge.sim.rollouts.controllers import Controller
from hdedge.sim.rollouts.episodes import play
from hdedge.sim.workers import Workers
from hdedge.train.models.snapshots import Greedy
from hdedge.workflows.plots import BLUE, GREEN, ORANGE, chart, level, use_short_numbers

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.chips import policy_program

SEEDS = range(10_000, 10_100)
EXPORT_SEED = 6
FORMS = {"two-layer MLP": {"form": "mlp"}, "HD": {"form": "hd"}, "hdedge": {}}
STYLES: list[dict[str, Any]] = [
    {"color": ORANGE, "marker": "s"},
    {"color": GREEN, "marker": "^"},
    {"color": BLUE, "marker": "o", "markersize": 11, "fillstyle": "none", "linestyle": ":"},
]


def returns_of(teacher: Teacher, controller: Controller) -> dict[str, Any]:
    with Workers(teacher.spec, 1, features_of=teacher.interface) as workers:
        evaluation = Evaluation.of(play(workers, controller, SEEDS, width=16))
    return {"return": evaluation.return_mean, "ci95": evaluation.return_ci95}


def instructions(policy: Policy, chip: str) -> int:
    """From integers, in the bundle's C."""
    rows = np.random.default_rng(0).normal(0, 1000, (20, policy.model.integer_inputs)).astype(np.int16)
    with tempfile.TemporaryDirectory() as folder:
        program = policy_program(chip, Path(folder), policy)
        return int(program.run("policy_act_int", rows, len(policy.interface.actions))[1].max())


def other_bytes(teacher: Teacher) -> int:
    """What its students' files hold besides weights and scales."""
    blank = blank_student(teacher, 1, 8, meta={"env": teacher.spec.to_json()})
    return most_bytes(blank, Options()) - len(encode_block(blank.base))


def exported(teacher: Teacher, source: Path, env: str | None, size: int, form: str, folder: Path) -> dict[str, Any]:
    limit = size + other_bytes(teacher)
    result = export(
        source, env=env, max_bytes=limit, out=folder, force=True, seed=EXPORT_SEED, workers=1, **FORMS[form]
    )
    policy = load_policy(folder)
    return returns_of(teacher, policy) | {
        "student": policy.model.base.size_text,
        "weights": len(encode_block(policy.model.base)),
        "file": result.bytes,
        "passed": result.gate.passed,
        "kept": result.gate.kept,
        "m0": instructions(policy, "cortex-m0"),
        "m4": instructions(policy, "cortex-m4"),
    }


def linear(teacher: Teacher, _: Path) -> dict[str, Any]:
    with Workers(teacher.spec, 1, features_of=teacher.interface) as workers:
        distiller = Distiller(teacher, workers, EXPORT_SEED, first_states(teacher))
        student = distiller.fit(distiller.first_mlp(teacher.interface.feature_count, layers=0), 1500)
        for stage in STAGES_FROM_OTHER:
            for _round in range(stage.rounds):
                distiller.add_rollouts(student, stage.states, stage.noisy)
                student = distiller.fit(student, stage.steps)
    return returns_of(teacher, Greedy(student, teacher.interface))


def return_cell(found: dict[str, Any]) -> str:
    return "{return:,.0f} ± {ci95:,.0f}".format_map(found)


def curve(students: dict[str, list[dict[str, Any]]], teacher_return: float) -> str:
    def draw(axes: Axes) -> None:
        for (form, own), style in zip(students.items(), STYLES, strict=True):
            axes.plot([each["weights"] for each in own], [each["return"] for each in own], label=form, **style)
        level(axes, teacher_return, "teacher")
        axes.set(xlabel="bytes of weights and scales", ylabel="return")
        use_short_numbers(axes.xaxis)
        use_short_numbers(axes.yaxis)

    return chart(draw, "Return against bytes", size=(5.2, 3.0), legend_columns=4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("teacher", type=Path)
    parser.add_argument("--env")
    parser.add_argument("--sizes", default="750,2000,4000")
    arguments = parser.parse_args()
    source = arguments.teacher
    env = arguments.env
    teacher = foreign_teacher(source, env, None, None) if is_foreign(source) else teacher_from_run(source, env, None)
    name = f"students-{source.stem}"

    rows = []
    students: dict[str, list[dict[str, Any]]] = {form: [] for form in FORMS}
    for size in map(int, arguments.sizes.split(",")):
        for form in FORMS:
            found = measured(f"{name}-{size}-{form}", partial(exported, teacher, source, env, size, form))
            students[form].append(found)
            gate = f"{found['kept']:.1%}, {'passed' if found['passed'] else 'failed'}"
            figures = [found[key] for key in ("student", "weights", "file")]
            rows.append([size, form, *figures, return_cell(found), gate, found["m0"], found["m4"]])
    print_table(["size", "form", "student", "weights and scales", "file", "return", "gate", "M0", "M4"], rows)
    teachers = measured(f"{name}-teacher", lambda _: returns_of(teacher, teacher.controller))
    print("teacher:", return_cell(teachers))
    print("linear:", return_cell(measured(f"{name}-linear", partial(linear, teacher))))
    (RESULTS / f"{name}.svg").write_text(curve(students, teachers["return"]), encoding="utf-8")


if __name__ == "__main__":
    main()
