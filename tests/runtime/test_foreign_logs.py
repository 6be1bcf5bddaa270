"""Logs as people have them give the result of a clean one, or a message that names the cause."""

import os

import numpy as np
import pytest

from hdedge.common.logs.recording import read_recording
from hdedge.runtime import ActionChannel, Channel, InputError
from hdedge.runtime.control.log import MAX_LOG_BYTES

SENSORS = [Channel("elbow.pos", "rad"), Channel("elbow.vel", "rad/s")]
MOTORS = [ActionChannel("elbow", low=-2, high=2)]
HEADER = "time_s,obs:elbow.pos,obs:elbow.vel,action:elbow"
TIMES = np.arange(200) / 100
ROWS = np.column_stack([TIMES, np.sin(3 * TIMES), 3 * np.cos(3 * TIMES), np.cos(5 * TIMES)]).round(6)
DEGREES = 180 / np.pi


def text_of(rows=ROWS, header=HEADER):
    return "\n".join([header, *(",".join(f"{cell:.6f}" for cell in row) for row in rows)]) + "\n"


CLEAN = text_of()


@pytest.fixture
def read(tmp_path):
    def recording(*texts, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_recording(paths, SENSORS, MOTORS, **options)

    return recording


def rows_of(recording):
    return np.vstack([np.column_stack([each.time_s, each.readings, each.applied]) for each in recording.segments])


SAME = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("elbow,", "elbow."),
    "tabs": CLEAN.replace(",", "\t"),
    "title": "Elbow test, run 2\nLogged on 3 May\n\n" + CLEAN,
    "comment marks": "# logger 1.2\n# " + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n") + ",,,\n",
    "cut last line": CLEAN + "2.000000,-0.27",
    "cut last number": CLEAN + "2.000000,-0.279415,2.880511,-0.8",
    "no last newline": CLEAN.rstrip(),
    "rows twice": text_of(np.repeat(ROWS, 2, axis=0)),
    "newest first": text_of(ROWS[::-1]),
    "unix time": text_of(ROWS + np.array([1.7e9, 0, 0, 0])),
    "coarse clock": text_of(np.column_stack([np.append(TIMES[:198:2].repeat(2), TIMES[198:]), ROWS[:, 1:]])),
    "other order": text_of(ROWS[:, ::-1], "action:elbow,Elbow.vel,Elbow.pos,Time"),
    "units in the header": text_of(
        ROWS * [1e3, DEGREES, DEGREES, 1], "time_ms,elbow.pos (deg),elbow.vel [°/s],action:elbow"
    ),
    "a row of units": text_of(
        ROWS * [1e3, DEGREES, DEGREES, 1], "time,elbow.pos,elbow.vel,action:elbow\nms,deg,deg/s,"
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_clean_rows(read, form):
    recording = read(SAME[form])
    assert len(recording.segments) == 1
    assert rows_of(recording) == pytest.approx(ROWS, abs=1e-6)


def test_columns_are_named_with_units_or_factors_and_the_nearest_is_suggested(read):
    text = text_of(ROWS * [1e6, -1000, DEGREES, 1], "micros,encoder,rate,torque_cmd")
    columns = {"time_s": "micros:us", "obs:elbow.pos": "encoder:-0.001", "obs:elbow.vel": "rate:deg/s"}
    assert rows_of(read(text, columns=columns | {"action:elbow": "torque_cmd"})) == pytest.approx(ROWS, abs=1e-6)
    with pytest.raises(InputError, match="--column action:elbow=THEIRS"):
        read(text, columns=columns)
    with pytest.raises(InputError, match="Did you mean 'torque_cmd'"):
        read(text, columns=columns | {"action:elbow": "torque"})
    with pytest.raises(InputError, match=r"Did you mean 'obs:elbow\.pos'"):
        read(text, columns={"obs:elbw.pos": "encoder"})


REFUSED = {
    "milliseconds": (text_of(ROWS * [1e3, 1, 1, 1]), "time_s=time_s:ms"),
    "microseconds": (text_of(ROWS * [1e6, 1, 1, 1]), "time_s=time_s:us"),
    "degrees": (text_of(ROWS * [1, DEGREES, DEGREES, 1]), "degrees or radians"),
    "slow degrees": (text_of(ROWS * [10, DEGREES, DEGREES / 10, 1], HEADER.replace("obs:", "")), "degrees or radians"),
    "a speed in rpm": (text_of(ROWS * [1, 1, 9.55, 1]), "9.55 times the rate"),
    "an action in percent": (text_of(ROWS * [1, 1, 1, 100]), "only goes from -2 to 2"),
    "shuffled": (text_of(np.random.default_rng(0).permutation(ROWS)), "Sort them"),
    "commas for both": (CLEAN.replace("0.", "0,").replace("1.", "1,"), "semicolons|no column"),
    "no header": (CLEAN.partition("\n")[2], "no header"),
    "no rows": (HEADER, "fewer than two"),
    "utf-16": (CLEAN.encode("utf-16"), "UTF-8"),
    "words": (CLEAN.replace(",0.", ",x0."), "first in line 2"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_what_is_ambiguous_or_broken_is_named(read, form):
    text, cause = REFUSED[form]
    with pytest.raises(InputError, match=cause):
        read(text)


def test_gaps_faults_and_files_make_segments(read):
    spoiled = CLEAN.replace("0.500000,", "n/a,", 1)
    recording = read(text_of(np.delete(ROWS, slice(80, 120), axis=0)), spoiled)
    assert [len(each.time_s) for each in recording.segments] == [80, 80, 199]
    assert "line 52: 'n/a'" in " ".join(recording.notes)


def test_uneven_stamps_are_put_on_a_grid_and_keep_the_actions_integral(read):
    times = np.cumsum(np.random.default_rng(0).uniform(0.004, 0.016, 300))
    rows = np.column_stack([times, np.sin(3 * times), 3 * np.cos(3 * times), np.sign(np.sin(7 * times))])
    even = read(text_of(rows)).segments[0].evenly_spaced(0.01)
    assert even.readings[:, 0] == pytest.approx(np.sin(3 * (even.time_s + times[0])), abs=1e-3)
    assert 0.01 * even.actions.sum() == pytest.approx(rows[:-1, 3] @ np.diff(times), abs=0.01)


def test_the_size_is_limited_before_anything_is_read(tmp_path):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path in paths:
        path.write_text(CLEAN)
        os.truncate(path, MAX_LOG_BYTES // 2 + 1)
    with pytest.raises(InputError, match=f"limit is {MAX_LOG_BYTES:,}"):
        read_recording(paths, SENSORS, MOTORS)
