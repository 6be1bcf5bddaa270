import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import onnx
import pytest

from hdedge.export import GateError, export
from hdedge.firmware_bridge.codegen.c_source import c_array_body, c_identifier, c_sources
from hdedge.runtime import Channel, InputError, load_policy
from hdedge.sim import evaluate
from hdedge.train import train
from support.envs import spec
from support.models import plain_interface, random_policy

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
QUICK = {"D": 8, "workers": 1, "rounds": 0}


@pytest.fixture(scope="module")
def reach_run(tmp_path_factory):
    return train(spec("Reach"), steps=6000, D=64, gamma=0.5, workers=1, out=tmp_path_factory.mktemp("reach")).run


def test_the_pendulum_stays_up_in_every_episode(pendulum_bundle):
    assert evaluate(pendulum_bundle).returns == [1000] * 20


def test_what_a_bundle_holds(pendulum_bundle):
    policy, report = load_policy(pendulum_bundle), json.loads((pendulum_bundle / "report.json").read_text())
    assert report["files"] == ["c/pendulum.c", "c/pendulum.h", "policy.hde", "policy.npz", "policy.onnx"]
    assert (report["D"], report["bits"], report["checks"]["c_matches"], policy.passed_gate) == (64, 8, True, True)
    np.testing.assert_equal(dict(np.load(pendulum_bundle / "policy.npz")), policy.model.arrays())

    model = onnx.load(pendulum_bundle / "policy.onnx")
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    assert (model.ir_version, model.opset_import[0].version, weights["base.phi"].dtype) == (7, 13, np.int8)
    assert [end.name for end in (*model.graph.input, *model.graph.output)] == ["obs", "actions"]
    assert (
        json.loads({entry.key: entry.value for entry in model.metadata_props}["hdedge.interface"])
        == report["interface"]
    )


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_two_policies_share_one_program_with_no_library(tmp_path, pendulum_bundle, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    hostile = tuple(map(Channel, ["*/ int main;", "/* ??/", "ends in \\", "Ω <script>"]))
    other = random_policy(replace(plain_interface(), observations=hostile), bits=32)
    shutil.copytree(pendulum_bundle / "c", tmp_path, dirs_exist_ok=True)
    for name, text in c_sources(other, "other").items():
        (tmp_path / name).write_text(text)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "pendulum.h"
        #include "other.h"
        int main(void) {
            const float observation[] = {0.125f, -0.0625f, 0.5f, 0.25f};
            float actions[PENDULUM_ACTIONS + OTHER_ACTIONS];
            if (!pendulum_act(observation, actions)) return 1; /* not before its self-test */
            if (pendulum_init() || other_init()) return 2;
            if (pendulum_act(observation, actions) || other_act(observation, actions + 1)) return 3;
            return fwrite(actions, sizeof actions, 1, stdout) != 1;
        }\n""")

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout

    run(compiler, *STRICT, "-O2", "main.c", "pendulum.c", "other.c")
    observation = np.array([0.125, -0.0625, 0.5, 0.25])
    assert run("./a.out") == load_policy(pendulum_bundle).act(observation).tobytes() + other.act(observation).tobytes()
    run(compiler, *STRICT, "-ffreestanding", "-fno-stack-protector", "-c", "pendulum.c")
    assert run("nm", "-u", "pendulum.o") == b""


def test_the_self_test_notices_a_wrong_table(tmp_path, pendulum_bundle):
    source = (shutil.copytree(pendulum_bundle / "c", tmp_path / "c") / "pendulum.c").read_text()
    for text, status in ((source, 0), (source.replace(" 4096,", " 4000,"), 9)):
        (tmp_path / "c/pendulum.c").write_text(text)
        subprocess.run(["cc", *STRICT, "-DPENDULUM_SELF_TEST_MAIN", "c/pendulum.c"], cwd=tmp_path, check=True)
        assert subprocess.run([tmp_path / "a.out"]).returncode == status


def test_any_text_gives_a_c_name():
    assert [c_identifier(text) for text in ("My Robot-2", "64", "*/", "math")] == [
        *("my_robot_2", "policy_64", "policy", "policy_math")
    ]


def test_a_failed_gate_writes_nothing_unless_forced(reach_run, tmp_path):
    with pytest.raises(GateError, match=r"student .*teacher .*idle (.|\n)*--min-return") as caught:
        export(reach_run, out=tmp_path / "bundle", min_return=1, **QUICK)
    assert caught.value.gate.failures == ("min_return",) and not list(tmp_path.iterdir())
    forced = export(reach_run, out=tmp_path / "bundle", min_return=1, force=True, **QUICK)
    assert not load_policy(forced.bundle).passed_gate


@pytest.mark.parametrize(
    ("options", "bits"),
    [({"bits": 16}, 16), ({"bits": 32}, 32), ({"prune": "norm", "finetune": 12_000, "keep": 0.5}, 8)],
)
def test_options(reach_run, tmp_path, options, bits):
    result = export(reach_run, out=tmp_path / "bundle", **QUICK | options)
    assert (result.D, result.bits, result.gate.passed) == (8, bits, True)


def test_exporting_again_is_repeatable_and_keeps_the_users_files(reach_run, tmp_path):
    first = load_policy(export(reach_run, out=tmp_path / "bundle", name="old", **QUICK).bundle)
    (tmp_path / "bundle/c/main.c").write_text("mine")
    assert load_policy(export(reach_run, out=tmp_path / "bundle", name="new", **QUICK).bundle).data == first.data
    assert sorted(path.name for path in (tmp_path / "bundle/c").iterdir()) == ["main.c", "new.c", "new.h"]
    with pytest.raises(InputError, match="not a bundle"):
        export(reach_run, out=reach_run, **QUICK)


def test_onnx_from_another_export_is_refused(pendulum_bundle, tmp_path):
    shutil.copy(pendulum_bundle / "policy.onnx", tmp_path)
    (tmp_path / "policy.hde").write_bytes(random_policy().data)
    with pytest.raises(InputError, match="different exports"):
        load_policy(tmp_path, "onnx")


def test_a_board_in_the_bundle_follows_each_new_export(reach_run, tmp_path):
    first = export(reach_run, out=tmp_path, board="native", **QUICK)
    project = tmp_path / "firmware/native"
    robot_file = project / first.firmware["native"]["robot_file"]
    robot_file.write_text(mine := robot_file.read_text() + "/* mine */\n")
    (project / "build/old.elf").write_text("built from the old policy")

    second = export(reach_run, out=tmp_path, **QUICK | {"D": 9})

    assert robot_file.read_text() == mine and not (project / "build/old.elf").exists()
    assert second.firmware["native"]["flash_bytes"] and second.firmware["native"]["built"]
    assert c_array_body(load_policy(tmp_path).data) in next(project.rglob("hde_policy_data.h")).read_text()
