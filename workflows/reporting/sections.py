"""What each part of a report says."""

import platform
import shlex
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...runtime.backends.timing import time_actions
from ...runtime.control.latency import LatencyHistogram
from ...runtime.errors import HdedgeError
from ...runtime.interface.channels import ActionChannel, Interface
from ...runtime.policy import Policy, load_policy
from ...train.runs.curves import CURVES_FILE
from ..plots import printable
from . import charts, data
from .data import ExportRecord, Size, Stress, Subject
from .markup import Html, facts, figure, table, tag, tile

_RETURN_CURVES = ("return", "eval_return", "base_return")
_OTHER_CURVES = {"residual_size": "size of the residual", "episode_length": "episode length"}
_SHOWN_ELSEWHERE = ("kind", "gate", "interface", "ranges")
_IN_TABLES = ("observations", "actions", "period_us", "observation_layout", "action_layout")
_GATE_FAILURES = {
    "untrained": "the teacher is no better than doing nothing",
    "keep": "the student keeps too little of the teacher's return",
    "min_return": "the return is below --min-return",
    "max_failure_rate": "more episodes fail than --max-failure-rate allows",
}


class NoData(Exception):
    """A part has nothing to show. `command` makes its data."""

    def __init__(self, reason: str, command: str) -> None:
        super().__init__(reason)
        self.command = command


def _amount(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def _action_row(index: int, channel: ActionChannel) -> list[object]:
    bounds = f"{channel.low:g} to {channel.high:g}{', discrete' if channel.discrete else ''}"
    safe = f"{channel.safe:g}" if isinstance(channel.safe, float) else channel.safe or "not declared"
    return [index, channel.name, channel.unit, bounds, safe]


def _size_of(policy: Policy, record: ExportRecord) -> Size | None:
    model, gate = policy.model, record.gate
    return Size(model.dimensions, model.bits, len(policy.data), gate.return_mean, gate.passed) if gate else None


class Sections:
    """Each public method gives one part's content, and adds to the tiles at the top of the page."""

    def __init__(self, subject: Subject, log: Path | None) -> None:
        self._run, self._policy_file, self._log = subject.run, subject.policy_file, log
        self._policy = load_policy(subject.policy_file) if subject.policy_file else None
        self._loop_times = data.read_loop_times(log, self._policy.interface if self._policy else None) if log else None
        self.tiles: dict[str, Html] = {}

    def _bundle(self) -> tuple[Path, Policy]:
        if not (self._policy_file and self._policy):
            raise NoData("This run has no bundle yet.", f"hdedge export {shlex.quote(str(self._run))}")
        return self._policy_file, self._policy

    @cached_property
    def _record(self) -> ExportRecord:
        return data.read_export_record(*self._bundle())

    def _stage_curves(self, run: Path) -> tuple[dict[str, np.ndarray], dict[str, float]]:
        """A chain's stages end to end, and the step at which each later one starts."""
        names, parts, starts, done = ("steps", "eval_ci95", *_RETURN_CURVES, *_OTHER_CURVES), [], {}, 0.0
        for folder in (run, *data.stage_folders(run)):
            if (folder / CURVES_FILE).exists():
                columns = data.read_columns(folder / CURVES_FILE, names)[1]
                starts |= {f"D={folder.name[1:]}": done} if folder != run else {}
                parts.append(columns | {"steps": columns["steps"] + done})
                done += np.nan_to_num(columns["steps"]).max(initial=0)
        return {name: np.concatenate([np.empty(0), *(part[name] for part in parts)]) for name in names}, starts

    def learning(self) -> list[Html]:
        if not self._run:
            raise NoData("This bundle lies in no run, and the run has the curves.", "hdedge report RUN")
        curves, stages = self._stage_curves(self._run)
        if not charts.has_values(curves, *_RETURN_CURVES):
            command = f"hdedge {data.run_command(self._run)} --resume {shlex.quote(str(self._run))}"
            raise NoData("No episode has ended yet.", command)
        evaluations = curves["eval_return"][np.isfinite(curves["eval_return"])]
        detail = f"best return {_amount(evaluations.max())}" if len(evaluations) else "no evaluation yet"
        self.tiles["learning"] = tile("Steps", f"{np.nanmax(curves['steps']):,.0f}", detail)
        others = [(name, label) for name, label in _OTHER_CURVES.items() if charts.has_values(curves, name)]
        drawn = [charts.return_curves(curves, stages), *(charts.other_curve(curves, *other) for other in others[:1])]
        return [
            tag("p", "Training episodes explore, and evaluation episodes do not. A band is a 95% interval."),
            tag("div", *map(figure, drawn), kind="columns"),
        ]

    def gate(self) -> list[Html]:
        if not (gate := self._record.gate):
            raise NoData("This policy was not tested in a simulation.", "hdedge export RUN --env ENV")
        verdict, kind = ("Passed", "good") if gate.passed else ("Failed", "bad")
        kept = f"needs {gate.keep:.1%}" if gate.kept is None else f"keeps {gate.kept:.1%}"
        self.tiles["gate"] = tile("Gate", verdict, kept, kind)
        self.tiles["return"] = tile("Return", _amount(gate.return_mean), f"teacher {_amount(gate.teacher_return)}")
        reasons = "; ".join(_GATE_FAILURES.get(name, name) for name in gate.failures)
        figures = {
            "integer policy": _amount(gate.return_mean),
            "teacher": _amount(gate.teacher_return),
            "idle action": _amount(gate.idle_return),
            "episodes": f"{gate.episodes}{'' if gate.decided else ', too close to be sure'}",
            "share needed": f"{gate.keep:.1%} of the teacher's gain over idle",
        }
        figures |= {} if gate.kept is None else {"share kept": f"{gate.kept:.1%}"}
        figures |= {} if gate.failure_rate is None else {"failed episodes": f"{gate.failure_rate:.0%}"}
        method = " The integer policy played beside its teacher and the idle action, on the same seeds."
        return [tag("p", tag("b", verdict, f": {reasons}." if reasons else ".", kind=kind), method), facts(figures)]

    def sizes(self) -> list[Html]:
        file, policy = self._bundle()
        model = policy.model
        self.tiles["sizes"] = tile("Size", f"{len(policy.data):,} bytes", f"D={model.dimensions}, {model.bits}-bit")
        own = _size_of(policy, self._record)
        tried, bundles = list(self._record.sizes), {file: own}
        for other_file in data.policies_of(self._run) if self._run else ():
            with suppress(HdedgeError, OSError):  # another bundle's damage is for its own page to show
                if not other_file.samefile(file):
                    record = data.read_export_record(other_file, other := load_policy(other_file))
                    tried, bundles[other_file] = tried + record.sizes, _size_of(other, record)
        gated = {path.resolve().parent.name: size for path, size in bundles.items() if size}
        if not (tried or gated):
            raise NoData("No size has been measured.", "hdedge export RUN --D auto")
        rows = [
            [size.D, size.bits, f"{size.bytes:,}", _amount(size.return_mean), "yes" if size.passed else "no", name]
            for name, size in sorted([*(("", size) for size in tried), *gated.items()], key=lambda row: row[1].bytes)
        ]
        header = ["D", "bits", "bytes", "return", "passed", "bundle"]
        return [
            tag("p", "Each student that export tried, and each bundle of the run at its gate."),
            figure(charts.return_against_size(tried, list(gated.values()), own, self._record.gate)),
            tag("details", tag("summary", "The figures"), table(header, rows)),
        ]

    def _stress_summary(self, stress: Stress) -> str:
        summary = (
            f"The mean of {stress.episodes} episodes at each point, with its 95% interval. The dashed line is the "
            f"unperturbed return, and the dotted one keeps {stress.keep:.0%} of its gain over idle."
        )
        if stress.max_delay_steps is not None:
            steps = f"{stress.max_delay_steps} step{'' if stress.max_delay_steps == 1 else 's'}"
            detail = "" if stress.max_delay_ms is None else f"{stress.max_delay_ms:,.4g} ms"
            self.tiles["stress"] = tile("Delay tolerated", steps, detail)
        return summary

    def stress(self) -> list[Html]:
        file, policy = self._bundle()
        if not (stress := data.read_stress(file, policy)):
            command = f"hdedge eval {shlex.quote(str(file.parent))} --stress"
            raise NoData("This policy has had no stress test.", command)
        titles = {name: printable(name.replace("_", " "), 80) for name, points in stress.curves.items() if points}
        drawn = [figure(charts.stress_curve(stress, name, title), title) for name, title in titles.items()]
        return [tag("p", self._stress_summary(stress)), tag("div", *drawn, kind="charts")]

    def _timed(self) -> tuple[LatencyHistogram, str, str]:
        """The times, what they are of, and how they were taken."""
        if self._log and self._loop_times:
            return self._loop_times, "Loop", f"ticks of the whole loop (observe, infer, apply), from {self._log.name}"
        policy = self._bundle()[1]
        where = f"({policy.backend} backend) on the {platform.machine()} machine that made this page"
        return time_actions(policy, max_seconds=1), "Action", f"calls of policy.act {where}"

    def latency(self) -> list[Html]:
        histogram, what, method = self._timed()
        summary = histogram.summary()
        self.tiles["latency"] = tile(f"{what}, p99", f"{_amount(summary.p99)} µs", f"p50 {_amount(summary.p50)} µs")
        period_us = self._policy.interface.period_us if self._policy else 0
        figures = ", ".join(f"{name} {_amount(value)} µs" for name, value in asdict(summary).items())
        return [
            tag("p", f"{sum(histogram.counts.values()):,} {method}: {figures}."),
            figure(charts.latency_histogram(histogram, period_us)),
        ]

    def _interface(self) -> Interface:
        interface = data.read_run_interface(self._run) if self._run and not self._policy else None
        return interface or self._bundle()[1].interface

    def interface(self) -> list[Html]:
        interface = self._interface()
        header = ["#", "observation", "unit"]
        observations = [[index, channel.name, channel.unit] for index, channel in enumerate(interface.observations)]
        if self._policy:
            header.append("training range")
            for row, (low, high) in zip(observations, self._policy.model.ranges.tolist(), strict=False):
                row.append(f"{low:.4g} to {high:.4g}")
        actions = [_action_row(index, channel) for index, channel in enumerate(interface.actions)]
        period = f"{interface.period_us / 1e3:g} ms ({interface.hz:.4g} Hz)" if interface.period_us else "not declared"
        tables = table(header, observations), table(["#", "action", "unit", "bounds", "safe action"], actions)
        rest = {key: value for key, value in interface.to_json().items() if key not in _IN_TABLES}
        return [tag("p", f"The control period is {period}."), tag("div", *tables, kind="columns"), facts(rest)]

    def details(self) -> list[Html]:
        shown: dict[str, Any] = {}
        if self._policy:
            described = self._policy.describe().items()
            shown = {key: value for key, value in described if key not in _SHOWN_ELSEWHERE and value is not None}
            shown |= {"firmware": self._record.firmware} if self._record.firmware else {}
        settings = data.read_run_settings(self._run) if self._run else {}
        if not self._policy:
            shown = {key: value for key, value in settings.items() if key in ("env", "algo", "D", "seed")}
        folded = [tag("details", tag("summary", "The run's settings"), facts(settings))] if settings else []
        return [facts(shown), *folded]
