import json
import os
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from click.testing import CliRunner

from hdedge.cli.main import main
from hdedge.export import export
from hdedge.runtime import load_policy
from hdedge.runtime.errors import InputError
from hdedge.runtime.policy import Policy
from hdedge.sim import run_in_sim
from hdedge.train import train
from hdedge.workflows import report
from support import envs

DATA = Path(__file__).parents[1] / "data"
HOSTILE = "=target */ <script>"
TASK = f"""
import sys
sys.path.append({os.path.dirname(os.path.dirname(envs.__file__))!r})
from support.envs import Described as make
"""


class Page(HTMLParser):
    """The text of each section, by heading, and the text of each of its charts."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.open = set(), [], []
        self.heading, self.text, self.charts = "", {"": ""}, {}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        self.open.append(tag)
        if tag == "svg":
            self.charts[self.heading].append([])

    def handle_endtag(self, tag):
        while self.open.pop() != tag:
            pass

    def handle_data(self, text):
        if self.open[-1:] == ["h2"]:
            self.heading, self.text[text], self.charts[text] = text, "", []
        elif "svg" in self.open:
            self.charts[self.heading][-1].append(text)
        else:
            self.text[self.heading] += f"{text}|"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A run with two bundles. Its task's file is then replaced by one that must never be imported."""
    folder = tmp_path_factory.mktemp("report")
    (script := folder / "task.py").write_text(TASK)
    run = train(f"{script}:make", steps=4096, D=16, workers=1, eval_episodes=2, out=folder / "run").run
    for size in (4, 8):
        export(run, D=size, rounds=0, workers=1, force=True, out=run / f"D-{size}")
    run_in_sim(load_policy(run / "D-8"), hz=0, steps=30, log=folder / "log.csv")
    script.write_text("raise SystemExit('the task was imported')")
    return run


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "runs/reach")


def write_stress(bundle, **changes):
    points = [{"value": value, "return_mean": -value, "return_ci95": 0.1} for value in (1, 2, 3)]
    stress = {"checksum": f"{load_policy(bundle).checksum:08x}", "episodes": 7, "keep": 0.9, "return_mean": -1}
    stress |= {"return_ci95": 0.1, "returns": [-1] * 7, "idle_return": -5, "max_delay_steps": 2, "max_delay_ms": 40}
    stress |= {"curves": {"action_delay": points, "$x$ </svg><script>\0": points, "empty": []}}
    (bundle / "stress.json").write_text(json.dumps(stress | changes))


def test_a_runs_page_has_every_part_and_is_inert(run, tmp_path, monkeypatch):
    bundle, record = run / "D-8", json.loads((run / "D-8/report.json").read_text())
    record["sizes"] = [{"D": 2, "bits": 16, "bytes": 1234, "return_mean": -77.7, "passed": False}]
    (bundle / "report.json").write_text(json.dumps(record))
    write_stress(bundle)
    describe = Policy.describe
    monkeypatch.setattr(Policy, "describe", lambda self: describe(self) | {"novelty": {"<b>": ["$y$", 3]}})
    monkeypatch.chdir(tmp_path)

    result = json.loads(CliRunner().invoke(main, ["report", "--json"], catch_exceptions=False).stdout)
    assert result == {"report": "runs/reach/D-8/report.html", "run": "runs/reach", "bundle": "runs/reach/D-8"} | {
        "missing": []
    }
    page = Page(bundle / "report.html")
    assert {"training", "evaluation"} <= set(page.charts["Learning"][0])
    assert {"D=8", "D=2", "fell short"} <= set(page.charts["Return against size"][0])
    assert "2|16|1,234|-77.7|no|" in page.text["Return against size"] and "|D-4|" in page.text["Return against size"]
    assert len(page.charts["Stress"]) == 2 and "$x$ </svg><script>\\x00" in page.text["Stress"]
    assert "2 steps|40 ms" in page.text[""]
    assert "calls of policy.act" in page.text["Latency"] and "p99" in page.charts["Latency"][0]
    assert f"{HOSTILE}|m|" in page.text["Interface"] and "motor|V|-1 to 1|off" in page.text["Interface"]
    assert f"teacher|{record['gate']['teacher_return']:.3g}|" in page.text["Gate"]
    assert 'novelty|<b>|["$y$", 3]' in page.text["Details"]

    assert not page.tags & {"script", "link", "img", "image", "iframe", "object", "foreignobject"}
    ids = [value for name, value in page.attributes if name == "id"]
    links = {value for name, value in page.attributes if name.endswith(("href", "src"))}
    assert len(ids) == len(set(ids)) and links and links <= {f"#{name}" for name in ids}
    assert not any(name.startswith("on") for name, _ in page.attributes)


def test_a_perturbation_with_no_effect_is_named_and_not_drawn_as_tolerated(run):
    points = [{"value": 0.1, "return_mean": -1, "return_ci95": 0}]
    write_stress(run / "D-8", curves={"lost_samples": points, "friction_scale": points}, no_effect=["friction_scale"])
    page = Page(report(run / "D-8").report)
    (chart,) = page.charts["Stress"]
    assert "share of samples" in chart
    assert "No effect in this model" in page.text["Stress"] and ": friction scale." in page.text["Stress"]


def test_a_policy_that_mostly_fails_never_shows_a_plain_pass(tmp_path):
    bundle = shutil.copytree(DATA / "sweep-v1/trials/set1-seed0/bundle-D8", tmp_path / "bundle")
    record = json.loads((bundle / "report.json").read_text())
    record["gate"] |= {"failure_rate": 0.9, "decided": True}
    (bundle / "report.json").write_text(json.dumps(record))
    page = Page(report(bundle).report)
    assert "Gate|1 warning|passed: " in page.text[""] and "fails 90%" in page.text[""]
    assert "Passed, with 1 warning." in page.text["Gate"]
    assert "failed in 90% of its" in page.text["Gate"] and "failed episodes|90%|" in page.text["Gate"]

    record["gate"]["failure_rate"] = 0
    (bundle / "report.json").write_text(json.dumps(record))
    page = Page(report(bundle).report)
    assert "Gate|Passed|" in page.text[""] and "failed episodes|0%|" in page.text["Gate"]


def test_a_released_adaptation_has_its_curves_and_settings(tmp_path):
    page = Page(report(DATA / "adapt-v1", out=tmp_path / "page.html").report)
    assert "base policy" in page.charts["Learning"][0] and "on_robot|false|" in page.text["Details"]


def test_chart_text_is_never_read_as_mathematics_or_markup():
    from hdedge.workflows.plots import chart

    svg = chart(lambda axes: axes.set_xlabel(r"$\nonsense$ <script> 電圧"), 'a "title"')
    assert r">$\nonsense$ &lt;script&gt; 電圧<" in svg and 'aria-label="a &quot;title&quot;"' in svg


def test_a_part_with_no_data_names_the_command_that_makes_it(run, tmp_path):
    write_stress(run / "D-8", checksum="0badc0de")
    alone = shutil.move(run / "D-8", tmp_path / "alone")
    result = report(alone / "policy.hde")
    assert (result.run, result.missing) == (None, ["learning", "stress"])
    assert f"hdedge eval {alone} --stress" in Page(result.report).text["Stress"]

    shutil.rmtree(run / "D-4")
    result = report(run)
    assert (result.bundle, result.missing) == (None, ["sizes", "latency", "stress", "gate"])
    page = Page(run / "report.html")
    assert f"hdedge export {run}" in page.text["Gate"] and HOSTILE in page.text["Interface"]


def test_curves_need_no_checkpoint_and_survive_gaps(tmp_path):
    rows = ["steps,return,eval_return,base_return,residual_size", "10,1,,2,0.1", "20,nan,inf,2,x", "30,3,4,2,0.2", "4"]
    (tmp_path / "curves.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    (tmp_path / "last.safetensors").write_bytes(b"\0something else")
    with pytest.warns(UserWarning, match="last.safetensors is damaged"):
        page = Page(report(tmp_path).report)
    assert "base policy" in page.charts["Learning"][0] and "size of the residual" in page.charts["Learning"][1]
    assert "Steps|30|best return 4|" in page.text[""]


def test_a_chain_shows_its_stages_end_to_end(tmp_path):
    for folder in (tmp_path, tmp_path / "D128", tmp_path / "D64"):
        folder.mkdir(exist_ok=True)
        (folder / "curves.csv").write_text("steps,return\n50,1\n100,2\n")
    page = Page(report(tmp_path).report)
    assert [text for text in page.charts["Learning"][0] if "D=" in text] == [" D=128", " D=64"]
    assert "Steps|300|" in page.text[""]


def test_a_damaged_file_costs_only_its_part(run):
    write_stress(run / "D-8", episodes="many")
    (run / "D-4/policy.hde").write_bytes(b"HDE")
    with pytest.warns(UserWarning, match=r"stress.json.*episodes"):
        result = report(run / "D-8")
    assert result.missing == ["stress"] and "Cannot read" in Page(result.report).text["Stress"]


def test_latency_can_come_from_a_log(run, original, tmp_path):
    log = original.parent / "log.csv"
    assert "30 ticks of the whole loop" in Page(report(run, log=log).report).text["Latency"]
    with pytest.raises(InputError, match="no times in a loop_us column"):
        report(run, log=run / "curves.csv")
    (other := tmp_path / "other.csv").write_text(log.read_text().replace("action:motor", "action:wheel"))
    with pytest.raises(InputError, match="other channels"):
        report(run, log=other)


def test_only_a_report_is_replaced(tmp_path):
    with pytest.raises(InputError, match="neither a run nor a bundle"):
        report(tmp_path)
    (tmp_path / "curves.csv").write_text("steps,return\n")
    (mine := tmp_path / "index.html").write_text("<!DOCTYPE html><p>mine")
    for out in (mine, tmp_path, tmp_path / "curves.csv"):
        with pytest.raises(InputError, match="left alone"):
            report(tmp_path, out=out)
    assert mine.read_text().endswith("mine")

    assert "learning" in report(tmp_path).missing
    (tmp_path / "curves.csv").write_text("steps,return\n1,1\n")
    assert "learning" not in report(tmp_path).missing and Page(tmp_path / "report.html").charts["Learning"]


def test_a_front_end_and_a_residual_are_shown(tmp_path):
    for name in ("front-end-residual", "outside-base"):
        result = report(DATA / f"policy-v1-{name}.hde", out=tmp_path / f"{name}.html")
        assert "latency" not in result.missing and "residual|D|" in Page(result.report).text["Details"]
    assert "front_end|" in Page(tmp_path / "front-end-residual.html").text["Interface"]


def test_a_policy_that_had_no_gate_says_so(run):
    record = json.loads((run / "D-8/report.json").read_text())
    (run / "D-8/report.json").write_text(json.dumps(record | {"gate": {"ran": False}}))
    result = report(run / "D-8")
    assert result.missing == ["stress", "gate"] and "not tested in a simulation" in Page(result.report).text["Gate"]
