"""What each part of a report says."""

import platform
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...common.gate_record import GateRecord
from ...common.quantities import counted
from ...common.stress_file import read_stress
from ...export.publish.verdict import GateResult
from ...runtime.backends.timing import time_actions
from ...runtime.errors import HdedgeError
from ...runtime.interface.channels import ActionChannel, Interface
from ...runtime.policy import Policy, load_policy
from ...runtime.shell import quoted
from ..plots import printable
from . import charts, data
from .data import ExportFigures
from .markup import Html, facts, figure, table, tag, tile
from .subject import Subject, policies_of

_RETURN_CURVES = ("return", "eval_return", "base_return")
_OTHER_CURVES = {"residual_size": "size of the residual", "episode_length": "episode length"}  # the first one present
_SHOWN_ELSEWHERE = ("kind", "gate", "interface", "ranges")
_IN_TABLES = ("observations", "actions", "period_us", "observation_layout", "action_layout", "set_points")
_GATE_FAILURES = {
    "untrained": "the teacher is no better than doing nothing",
    "keep": "the student keeps too little of the teacher's return",
    "min_return": "the return is below --min-return",
    "max_failure_rate": "more episodes fail than --max-failure-rate allows",
}
_GATE_METHOD = (
    " The integer policy played beside its teacher and the idle action, on the same seeds. "
    "That is a measurement in simulation, and no proof against a rare failure or of how a robot will behave."
)


class NoData(Exception):
    """A part has nothing to show. `command` makes its data."""

    def __init__(self, reason: str, command: str) -> None:
        super().__init__(reason)
        self.command = command


def _amount(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _perturbation_title(name: str) -> str:
    return printable(name.replace("_", " "), 80)


def _action_row(index: int, channel: ActionChannel) -> list[object]:
    bounds = f"{channel.low:g} to {channel.high:g}{', discrete' if channel.discrete else ''}"
    safe = f"{channel.safe:g}" if isinstance(channel.safe, float) else channel.safe or "not declared"
    return [index, channel.name, channel.unit, bounds, safe]


def _gate_facts(gate: GateRecord, result: GateResult | None) -> dict[str, str]:
    shown = {
        "integer policy": _amount(gate.return_mean),
        "teacher": _amount(gate.teacher_return),
        "idle action": _amount(gate.idle_return),
        "episodes": f"{gate.episodes}, too close to be sure" if gate.decided is False else str(gate.episodes),
        "share needed": f"{gate.keep:.1%} of the teacher's gain over idle",
    }
    if result and result.kept is not None:
        shown["share kept"] = f"{result.kept:.1%}"
    shown["failed episodes"] = "not recorded" if gate.failure_rate is None else _percent(gate.failure_rate)
    if result and result.teacher_failure_rate is not None:
        shown["the teacher's failed episodes"] = _percent(result.teacher_failure_rate)
    return shown


def _reward_terms(columns: charts.Columns, names: list[str]) -> list[Html]:
    drawn = []
    for name in names:
        if charts.has_values(columns, name):
            title = printable(name.removeprefix(data.REWARD_PREFIX), 80)
            drawn.append(figure(charts.term_curve(columns, name, title), caption=title))
    if not drawn:
        return []
    return [tag("p", "Each term of the reward, summed over a training episode."), tag("div", *drawn, kind="charts")]


def _tracking(result: GateResult | None, interface: Interface) -> list[Html]:
    if not (result and result.tracking_error):
        return []
    rows = []
    for set_point in interface.set_points:
        errors = [errors.get(set_point.name) for errors in (result.tracking_error, result.teacher_tracking_error)]
        rows.append([set_point.name, set_point.unit, *("" if error is None else _amount(error) for error in errors)])
    return [
        tag("p", "The mean absolute tracking error, with the set-points drawn as in training."),
        table(["set-point", "unit", "integer policy", "teacher"], rows),
    ]


def _set_point_table(interface: Interface) -> list[Html]:
    rows: list[list[object]] = []
    for each in interface.set_points:
        rate = "no limit" if each.rate is None else f"{each.rate:g} a second"
        bounds = f"{each.low:g} to {each.high:g}"
        rows.append([each.name, each.unit, bounds, f"{each.rest:g}", each.tracks or "", each.stale, rate])
    return [table(["set-point", "unit", "range", "rest", "tracks", "when stale", "rate"], rows)] if rows else []


class Sections:
    """The parts of one page. Each public method gives a part's content, and adds to the tiles at the top."""

    def __init__(self, subject: Subject, log: Path | None) -> None:
        self._run = subject.run
        self._policy_file = subject.policy_file
        self._policy = load_policy(subject.policy_file) if subject.policy_file else None
        self._log = log
        self._loop_times = None
        if log:
            self._loop_times = data.read_loop_times(log, self._policy.interface if self._policy else None)
        self.tiles: dict[str, Html] = {}

    def _bundle(self) -> tuple[Path, Policy]:
        if not (self._policy_file and self._policy):
            raise NoData("This run has no bundle yet.", f"hdedge export {quoted(str(self._run))}")
        return self._policy_file, self._policy

    @cached_property
    def _export(self) -> ExportFigures:
        return data.read_export(*self._bundle())

    def learning(self) -> list[Html]:
        if not self._run:
            raise NoData("This bundle lies in no run, and the run has the curves.", "hdedge report RUN")
        terms = data.reward_columns(self._run)
        curves = data.read_run_curves(self._run, ["eval_ci95", *_RETURN_CURVES, *_OTHER_CURVES, *terms])
        columns = curves.columns
        if not charts.has_values(columns, *_RETURN_CURVES):
            command = "adapt" if data.is_adaptation(self._run) else "train"
            raise NoData("No episode has ended yet.", f"hdedge {command} --resume {quoted(self._run)}")
        evaluations = columns["eval_return"][np.isfinite(columns["eval_return"])]
        detail = f"best return {_amount(evaluations.max())}" if len(evaluations) else "no evaluation yet"
        self.tiles["learning"] = tile("Steps", f"{np.nanmax(columns['steps']):,.0f}", detail)
        drawn = [charts.return_curves(columns, curves.stage_starts)]
        for name, label in _OTHER_CURVES.items():
            if charts.has_values(columns, name):
                drawn.append(charts.other_curve(columns, name, label))
                break
        return [
            tag("p", "Training episodes explore, and evaluation episodes do not. A band is a 95% interval."),
            tag("div", *map(figure, drawn), kind="columns"),
            *_reward_terms(columns, terms),
        ]

    def gate(self) -> list[Html]:
        gate = self._export.gate
        warnings = self._export.warnings
        if not gate:
            reason = " ".join(["This policy was not tested in a simulation.", *warnings])
            raise NoData(reason, "hdedge export RUN --env ENV")
        result = self._export.report.gate
        if not gate.passed:
            verdict = "Failed"
            kind = "bad"
        elif warnings:
            verdict = f"Passed, with {counted(len(warnings), 'warning')}"
            kind = "caution"
        else:
            verdict = "Passed"
            kind = "good"
        detail = f"keeps {result.kept:.1%}" if result and result.kept is not None else f"needs {gate.keep:.1%}"
        if gate.failure_rate is not None:
            detail += f", fails {_percent(gate.failure_rate)}"
        if kind == "caution":
            self.tiles["gate"] = tile("Gate", counted(len(warnings), "warning"), f"passed: {detail}", kind=kind)
        else:
            self.tiles["gate"] = tile("Gate", verdict, detail, kind=kind)
        self.tiles["return"] = tile("Return", _amount(gate.return_mean), f"teacher {_amount(gate.teacher_return)}")
        if result and result.failures:
            verdict += ": " + "; ".join(_GATE_FAILURES.get(name, name) for name in result.failures)
        return [
            tag("p", tag("b", f"{verdict}.", kind=kind), _GATE_METHOD),
            *(tag("p", warning, kind="caution") for warning in warnings),
            facts(_gate_facts(gate, result)),
            *_tracking(result, self._bundle()[1].interface),
        ]

    def _exports_of_the_run(self) -> dict[Path, ExportFigures]:
        """The figures of this bundle and of the run's others, by policy file."""
        own_file, _ = self._bundle()
        exports = {own_file: self._export}
        for file in policies_of(self._run) if self._run else []:
            with suppress(HdedgeError, OSError):  # another bundle's damage is for its own page to show
                if not file.samefile(own_file):
                    exports[file] = data.read_export(file, load_policy(file))
        return exports

    def sizes(self) -> list[Html]:
        _, policy = self._bundle()
        model = policy.model
        self.tiles["sizes"] = tile(
            "Size", f"{len(policy.data):,} bytes", f"{model.blocks[0].size_text}, {model.bits}-bit"
        )
        students = []  # each with the name of its bundle, if it has one
        for file, export in self._exports_of_the_run().items():
            students += [(size, "") for size in export.report.sizes]
            if export.size:
                students.append((export.size, file.resolve().parent.name))
        if not students:
            raise NoData("No size has been measured.", "hdedge export RUN --D auto")
        students.sort(key=lambda student: student[0].bytes)
        header = ["D", "bits", "bytes", "return", "passed", "bundle"]
        rows = [
            [size.D, size.bits, f"{size.bytes:,}", _amount(size.return_mean), "yes" if size.passed else "no", bundle]
            for size, bundle in students
        ]
        drawn = charts.return_against_size(
            [size for size, _ in students], own=self._export.size, gate=self._export.gate
        )
        return [
            tag("p", "Each student that export tried, and each bundle of the run at its gate."),
            figure(drawn),
            tag("details", tag("summary", "The figures"), table(header, rows)),
        ]

    def stress(self) -> list[Html]:
        file, policy = self._bundle()
        stress = read_stress(file, policy)
        if not stress:
            raise NoData("This policy has had no stress test.", f"hdedge eval {quoted(file.parent)} --stress")
        in_ms = "" if stress.max_delay_ms is None else f"{stress.max_delay_ms:,.4g} ms"
        self.tiles["stress"] = tile("Delay tolerated", counted(stress.max_delay_steps, "step"), in_ms)
        method = (
            f"The mean of {stress.episodes} episodes at each point, with its 95% interval. The dashed line is the "
            f"unperturbed return, and the dotted one keeps {stress.keep:.0%} of its gain over idle."
        )
        content = [tag("p", method)]
        if stress.no_effect:
            titles = ", ".join(map(_perturbation_title, stress.no_effect))
            note = f"No effect in this model, and so not tested: {titles}."
            content.append(tag("p", note, kind="caution"))
        drawn = []
        for name, points in stress.curves.items():
            if points and name not in stress.no_effect:  # a flat line would read as tolerance
                title = _perturbation_title(name)
                drawn.append(figure(charts.stress_curve(stress, name, title), caption=title))
        return [*content, tag("div", *drawn, kind="charts")]

    def latency(self) -> list[Html]:
        if self._log and self._loop_times:
            histogram = self._loop_times
            timed = "Loop"
            method = f"ticks of the whole loop (observe, infer, apply), from {self._log.name}"
        else:
            _, policy = self._bundle()
            histogram = time_actions(policy, max_seconds=1)
            timed = "Action"
            where = f"on the {platform.machine()} machine that made this page"
            method = f"calls of policy.act ({policy.backend} backend) {where}"
        summary = histogram.summary()
        self.tiles["latency"] = tile(f"{timed}, p99", f"{_amount(summary.p99)} µs", f"p50 {_amount(summary.p50)} µs")
        period_us = self._policy.interface.period_us if self._policy else 0
        figures = ", ".join(f"{name} {_amount(value)} µs" for name, value in asdict(summary).items())
        return [
            tag("p", f"{sum(histogram.counts.values()):,} {method}: {figures}."),
            figure(charts.latency_histogram(histogram, period_us)),
        ]

    def _interface(self) -> Interface:
        """The policy's interface, or else the run's."""
        if self._run and not self._policy and (interface := data.read_run_interface(self._run)):
            return interface
        _, policy = self._bundle()
        return policy.interface

    def interface(self) -> list[Html]:
        interface = self._interface()
        header = ["#", "observation", "unit"]
        observations = [[index, channel.name, channel.unit] for index, channel in enumerate(interface.observations)]
        if self._policy:
            header.append("training range")
            for row, (low, high) in zip(observations, self._policy.model.ranges.tolist(), strict=False):
                row.append(f"{low:.4g} to {high:.4g}")
        actions = [_action_row(index, channel) for index, channel in enumerate(interface.actions)]
        tables = [table(header, observations), table(["#", "action", "unit", "bounds", "safe action"], actions)]
        period = f"{interface.period_us / 1e3:g} ms ({interface.hz:.4g} Hz)" if interface.period_us else "not declared"
        rest = {key: value for key, value in interface.to_json().items() if key not in _IN_TABLES}
        return [
            tag("p", f"The control period is {period}."),
            tag("div", *tables, kind="columns"),
            *_set_point_table(interface),
            facts(rest),
        ]

    def details(self) -> list[Html]:
        settings = data.read_run_settings(self._run) if self._run else {}
        shown: dict[str, Any]
        if self._policy:
            described = self._policy.describe().items()
            shown = {key: value for key, value in described if key not in _SHOWN_ELSEWHERE and value is not None}
            if self._export.report.firmware:
                shown["firmware"] = self._export.report.firmware
        else:
            shown = {key: value for key, value in settings.items() if key in ("env", "algo", "D", "seed")}
        if not settings:
            return [facts(shown)]
        return [facts(shown), tag("details", tag("summary", "The run's settings"), facts(settings))]
