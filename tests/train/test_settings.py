import pytest
import torch

from hdedge.runtime import InputError
from hdedge.train import train
from hdedge.train.presets import PRESETS
from hdedge.train.runs.plan import plan_run
from hdedge.train.settings.parsing import make_config, read_settings_file
from support.envs import spec


def test_settings_override_a_file_which_overrides_the_preset(tmp_path):
    text = (
        'env = "Hopper-v5"\npreset = "light"\nsteps = 1e6\nepochs = 3\nseed = 4\n[env_args]\nctrl_cost_weight = 0.5\n'
    )
    (tmp_path / "run.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    plan = plan_run(config=tmp_path / "run.toml", seed=5, eval_every="2k", critic_hidden="32, 16")
    config = plan.config
    assert (config.steps, config.epochs, config.seed, config.minibatch) == (1_000_000, 3, 5, 64)
    assert (config.eval_every, config.critic_hidden) == (2000, (32, 16))
    assert (plan.spec.name, plan.spec.args) == ("Hopper-v5", {"ctrl_cost_weight": 0.5})


@pytest.mark.parametrize(("preset", "algo"), [(preset, algo) for preset in PRESETS for algo in PRESETS[preset]])
def test_every_preset_is_valid(preset, algo):
    config = make_config({"preset": preset, "algo": algo})
    assert all(getattr(config, name) == value for name, value in PRESETS[preset][algo].items())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"d": 64}, "Did you mean 'D'"),
        ({"tau": 0.1}, "ppo has no setting 'tau'"),
        ({"algo": "td4"}, "Did you mean 'td3'"),
        ({"preset": "refrence"}, "Did you mean 'reference'"),
        ({"preset": "light", "algo": "td3"}, "for ppo, not td3"),
        ({"encoder": "fixd"}, "Did you mean 'fixed'"),
        ({"gamma": 2}, "gamma cannot be 2"),
        ({"gamma": "nan"}, "gamma cannot be"),
        ({"steps": 1.5}, "steps cannot be 1.5"),
        ({"D": 10**9}, "D cannot be"),
        ({"actor": "mlp", "encoder": "adaptive"}, "no encoder"),
        ({"algo": "td3", "encoder": "adaptive"}, "Use ppo"),
        ({"D": 64, "prune_to": [128]}, "below the D before"),
        ({"collect_ahead": True, "env": spec("Switches")}, "collect_ahead needs continuous"),
        ({"collect_ahead": True, "algo": "gpro"}, "collect_ahead needs ppo"),
        ({"collect_ahead": True, "encoder": "adaptive"}, "collect_ahead needs a learned or fixed"),
        ({"algo": "sac", "actor": "mlp", "update": "c"}, "update=c needs actor=hd"),
        ({"device": "gpu"}, "cpu, cuda or cuda:N"),
        ({"device": f"cuda:{torch.cuda.device_count()}"}, "GPU. Use --device cpu"),
        *[
            ({"algo": algo, "env": spec("Switches")}, "needs continuous")
            for algo in ("ddpg", "td3", "sac", "spg", "spgr")
        ],
    ],
)
def test_bad_settings_are_refused_before_any_work(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        train(out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_settings_file_cannot_bring_in_code(tmp_path):
    (tmp_path / "evil.py").write_text("raise SystemExit('it ran')")
    (tmp_path / "run.toml").write_text(f"env = '{tmp_path}/evil.py:make'")
    with pytest.raises(InputError, match="not named before"):
        plan_run(config=tmp_path / "run.toml")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("steps\u00a0= 100", r"Column 6 has the character U\+00A0 \(no-break space\)"),
        ("steps = 100\u00a0 # déjà vu", r"Column 12 has the character U\+00A0"),
        ("\u200bsteps = 100", r"U\+200B \(zero width space\). It is invisible"),
        ("algo = \u201cppo\u201d", r"U\+201C.*straight quotes"),
        ("log_std = \u22121", r"U\+2212 \(minus sign\)"),
        ("```toml", "character ` starts a Markdown code fence"),
        ("steps = 200k", "Text needs quotes"),
        ("steps: 100", "equals sign"),
        ("gamma = 0,9", "with a point"),
        ("gamma = .9", "a digit on each side"),
        ("unit_actions = True", "lower case"),
        ("steps =", "Give it a value"),
        ("seed = 2", "given twice"),
        (r'env = "C:\robots\walker.py:make"', "single quotes"),
    ],
)
@pytest.mark.parametrize("end", ["", "\r\nepochs = 3\r\n"])
def test_a_malformed_settings_file_names_the_line_and_the_cause(tmp_path, line, message, end):
    (tmp_path / "run.toml").write_bytes(f"seed = 1\n{line}{end}".encode())
    with pytest.raises(InputError, match=f"run.toml, line 2, .*{message}"):
        plan_run(config=tmp_path / "run.toml")


def test_so_does_malformed_json(tmp_path):
    (tmp_path / "config.json").write_bytes('{\n\u00a0"seed": 1}'.encode())
    with pytest.raises(InputError, match=r"line 2, .*U\+00A0"):
        plan_run(config=tmp_path / "config.json")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_may_end_in_any_way(tmp_path, end):
    (tmp_path / "run.toml").write_bytes(f"seed = 4{end}epochs = 3{end}".encode())
    assert read_settings_file(tmp_path / "run.toml") == {"seed": 4, "epochs": 3}


def test_an_empty_settings_file_gets_a_warning(tmp_path):
    (tmp_path / "run.toml").touch()
    with pytest.warns(UserWarning, match="holds no settings"):
        assert read_settings_file(tmp_path / "run.toml") == {}
