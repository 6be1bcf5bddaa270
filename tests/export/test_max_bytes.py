"""`--max-bytes`: the best student whose file fits."""

import json
import re
from functools import partial

import numpy as np
import pytest

from hdedge.export import GateError, export
from hdedge.export.options import Options
from hdedge.export.publish.budget import Budget
from hdedge.export.search import sizes
from hdedge.export.search.forms import blank_student
from hdedge.export.search.sizes import Sizes
from hdedge.export.teachers.foreign import foreign_teacher
from hdedge.runtime import InputError
from support.envs import Reach

pytestmark = [pytest.mark.usefixtures("short_fits"), pytest.mark.filterwarnings("ignore::UserWarning")]
QUICK = {"env": f"{__file__}:Zigzag", "workers": 1}


def zigzag(observation):
    """One wave cannot follow it, and a few can."""
    return (0.5 * np.sin(observation) + 0.45 * np.sin(4 * observation)).astype("f")


class Zigzag(Reach):
    def error(self, action):
        return abs(action[0] - zigzag(self.observe())[0])


def number_after(flag, error):
    """The last one, which is the remedy's."""
    return int(re.findall(rf"{flag} (\d+)", str(error))[-1])


def fewest_bytes(out):
    with pytest.raises(InputError, match="No policy fits in --max-bytes 100") as caught:
        export(zigzag, max_bytes=100, out=out, **QUICK)
    return number_after("--max-bytes", caught.value)


def test_the_file_fits_and_leaves_little_unused(tmp_path):
    limit = fewest_bytes(tmp_path) + 80
    result = export(zigzag, max_bytes=limit, out=tmp_path, **QUICK)
    assert limit - 48 <= (tmp_path / "policy.hde").stat().st_size == result.bytes <= limit
    assert result.gate.passed and result.D > 4


def test_a_limit_too_low_to_pass_writes_nothing_and_names_a_higher_one(tmp_path):
    limit = fewest_bytes(tmp_path)
    with pytest.raises(GateError) as caught:
        export(zigzag, max_bytes=limit, out=tmp_path, **QUICK)
    assert caught.value.bytes <= limit < number_after("--max-bytes", caught.value)
    assert not list(tmp_path.iterdir())


def test_force_does_not_lift_the_limit(tmp_path):
    limit = fewest_bytes(tmp_path)
    result = export(zigzag, D="auto", max_bytes=limit, force=True, out=tmp_path, **QUICK)
    assert result.bytes <= limit and not result.gate.passed


def test_a_size_that_does_not_fit_is_refused_before_any_work(tmp_path):
    lines = []
    with pytest.raises(InputError, match=r"D=64 .* is over --max-bytes .* Use --D \d+ or less"):
        export(zigzag, D=64, max_bytes=fewest_bytes(tmp_path) + 80, out=tmp_path, progress=lines.append, **QUICK)
    assert not lines


def test_sizes_above_the_ladder_are_tried_if_its_top_falls_short(tmp_path, monkeypatch):
    monkeypatch.setattr(sizes, "LADDER", (1,))
    result = export(zigzag, max_bytes=fewest_bytes(tmp_path) + 80, out=tmp_path, **QUICK)
    tried = json.loads((tmp_path / "report.json").read_text())["sizes"]
    assert tried[0]["D"] == 1 and result.D > 4 and result.gate.passed


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_the_size_is_the_largest_that_fits_and_no_more_than_the_teachers(bits):
    blank = partial(blank_student, foreign_teacher(zigzag, QUICK["env"], None, None))

    def sizes_for(largest=None, **options):
        return Sizes(blank, largest, Options(bits=bits, **options), Budget([], hz=None))

    for limit in np.random.default_rng(0).integers(500, 1000, 5).tolist():
        size = sizes_for(max_bytes=limit).first
        assert sizes_for(max_bytes=limit, D="auto").ladder()[-1] == sizes_for(max_bytes=limit, D=size).first
        with pytest.raises(InputError, match=f"--D {size} or less"):
            sizes_for(max_bytes=limit, D=size + 1)
    assert sizes_for(largest=12, max_bytes=10**6).largest() == 12
