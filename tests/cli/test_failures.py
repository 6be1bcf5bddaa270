"""Mistakes on the command line, and limits of the machine, end in a line that names the cause."""

import errno
import re
import resource

import pytest
from click.testing import CliRunner

from hdedge.cli.failures import explain
from hdedge.cli.main import main
from hdedge.runtime.files import write_atomically


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["train", "Pendulum-v1", "--env-arg", "g=0,1"], "0,1"),
        (["train", "Pendulum-v1", "--env-arg", "g=9.8m/s"], "9.8m/s"),
        (["train", "InvertedPendulum-v5", "--env-arg", "reset_noise_scale=low"], "low"),
        (["train", "Pendulum-v1", "--set", "env=CartPole-v1"], "named twice"),
        (["train", "Pendulum-v1", "--env", "CartPole-v1"], "named twice"),
        (["train", "Pendulum-v1", "--set", "env=Pendulum-v1", "--set", "gama=1"], "Did you mean 'gamma'"),
        (["train", "--set", "env=5"], "no environment '5'"),
        (["train", "--set", "config=5"], "5 does not exist"),
        (["train", "--set", "init=true"], "true does not exist"),
        (["train", "--set", "env_args=3"], "Use --env-arg"),
        (["adapt", "--set", "policy=bundle"], "argument POLICY"),
        (["adapt", "--set", "arm=true"], "Use --arm"),
        (["adapt", "--set", "hz=fast"], "'fast' is not a valid"),
        (["train", ""], "empty"),
        (["train", "--out", ""], "empty"),
        (["export", "--env", ""], "empty"),
        (["inspect", ""], "empty"),
    ],
)
def test_a_mistaken_argument_is_named(tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, [*arguments, *(["--set", "workers=1"] if arguments[0] == "train" else [])])
    assert result.exit_code == 2, result.output
    assert words in result.output


def test_a_file_size_limit_names_the_file_and_keeps_the_old_one(tmp_path):
    (tmp_path / "log.csv").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as error:
            write_atomically(tmp_path / "log.csv", bytes(200))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert re.search(r"/log.csv: .*ulimit -f", explain(error.value, {}).message)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("error", "words", "status"),
    [
        (OSError(errno.ENOSPC, "No space"), "disk is full", 1),
        (OSError(errno.EDQUOT, "Quota", "log.csv"), "log.csv: Your disk quota", 1),
        (OSError(errno.EMFILE, "Too many"), "ulimit -n", 1),
        (OSError(errno.EIO, "Input/output error"), "Input/output error.", 1),
        (OSError(errno.EACCES, "Permission denied", "runs"), "runs: Permission denied.", 2),
        (MemoryError("Unable to allocate 9 TiB"), "9 TiB", 1),
    ],
)
def test_what_the_system_refuses_is_one_line(error, words, status):
    failure = explain(error, {})
    assert words in failure.message
    assert failure.status == status


def test_a_bug_keeps_its_traceback():
    assert explain(TypeError("a bug"), {"g": 9.8}) is None
    assert explain(KeyError("a bug"), {"xml_file": "arm2.xml"}) is None
