"""The hand-written gradients against autograd."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import torch

from hdedge.runtime import ActionChannel, Channel, Interface
from hdedge.train import fused
from hdedge.train.algorithms.off_policy import Minibatch
from hdedge.train.algorithms.ppo import PPO
from hdedge.train.algorithms.ppo_batch import PPOBatch
from hdedge.train.algorithms.sac import SAC
from hdedge.train.models import critics
from hdedge.train.models.networks import hd_outputs
from hdedge.train.models.optimizer import Optimizer
from hdedge.train.settings.parsing import make_config

HIDDEN = pytest.mark.parametrize("hidden", [(32, 32), (30, 20)], ids=["fused", "torch"])


@pytest.fixture(params=[4, 8, 16])
def lanes(request, monkeypatch):
    monkeypatch.setattr(fused, "MAX_LANES", request.param)


@pytest.mark.parametrize("activation", ["tanh", "norm_relu"])
@pytest.mark.parametrize(
    ("rows", "widths"), [(1, (1, 32)), (256, (23, 128, 128)), (77, (40, 64, 32, 96)), (130, (64, 256))]
)
@pytest.mark.parametrize("bins", [0, 96])
def test_critics_match_autograd(lanes, rows, widths, activation, bins):
    torch.manual_seed(rows)
    network = critics.Critics(2, widths[0], widths[1:], activation, bins)
    inputs, direction = torch.randn(rows, widths[0], requires_grad=True), torch.randn(2, rows)
    assert network.is_fused

    in_c, expected = network(inputs), critics.values_in_torch(network.weights, inputs, network.shape)

    torch.testing.assert_close(in_c, expected, atol=1e-5, rtol=1e-4)
    with torch.no_grad():
        torch.testing.assert_close(network(inputs), in_c, atol=0, rtol=0)
    torch.testing.assert_close(
        torch.autograd.grad(in_c, [network.weights, inputs], direction),
        torch.autograd.grad(expected, [network.weights, inputs], direction),
        atol=2e-4,
        rtol=1e-3,
    )


@HIDDEN
def test_first_critic_moves_the_actions_alone(hidden):
    network, x = critics.Critics(2, 5, hidden, "norm_relu"), torch.randn(9, 3)
    actions = torch.randn(9, 2).requires_grad_()
    network.first(x, actions).sum().backward()
    assert network.weights.grad is None
    torch.testing.assert_close(actions.grad, torch.autograd.grad(network(x, actions)[0].sum(), actions)[0])


@pytest.mark.parametrize("activation", ["tanh", "norm_relu"])
def test_nan_is_not_swallowed(activation):
    x = torch.full((2, 3), torch.nan)
    assert critics.Critics(1, 3, (32,), activation)(x).isnan().all()
    assert hd_outputs(x, torch.ones(3, 4), torch.ones(4, 1), torch.ones(4, 1)).isnan().all()


@HIDDEN
def test_regression_gradient_is_that_of_the_weighted_squared_error(hidden):
    network, inputs = critics.Critics(2, 5, hidden, "norm_relu"), torch.randn(70, 5)
    targets, shares, gradient = torch.randn(70), torch.rand(70), torch.empty_like(network.weights)
    errors = critics.values_in_torch(network.weights, inputs, network.shape) - targets
    found_errors = network.regress(inputs, targets.numpy(), shares.numpy(), gradient)
    expected = torch.autograd.grad((shares * errors.square()).sum() / 2, network.weights)[0]
    torch.testing.assert_close((gradient, torch.tensor(found_errors)), (expected, errors), atol=1e-4, rtol=1e-3)


def test_a_categorical_critic_learns_alike_in_c_and_torch(monkeypatch, lanes):
    network, inputs = critics.Critics(2, 5, (32, 64), "norm_relu", bins=64), torch.randn(70, 5)
    targets, shares = 4 * torch.randn(70).numpy(), torch.rand(70).numpy()  # some are beyond the bins
    gradients = torch.empty(2, *network.weights.shape)
    errors = network.regress(inputs, targets, shares, gradients[0])
    monkeypatch.setattr(fused, "fits_critic", lambda _: False)
    np.testing.assert_allclose(errors, network.regress(inputs, targets, shares, gradients[1]), atol=1e-4)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("rows", "inputs", "size", "outputs"), [(1, 1, 1, 1), (256, 17, 256, 6), (37, 5, 41, 11)])
def test_waves_match_autograd(monkeypatch, lanes, rows, inputs, size, outputs):
    torch.manual_seed(rows)
    x, direction = 3 * torch.randn(rows, inputs), torch.randn(rows, outputs) / rows
    shapes = ((inputs, size), (size, outputs), (size, outputs))
    weights = [torch.randn(shape, requires_grad=True) for shape in shapes]
    in_c = hd_outputs(x, *weights)
    monkeypatch.setattr(fused, "is_built", lambda: False)
    expected = hd_outputs(x, *weights)
    torch.testing.assert_close(in_c, expected, atol=2e-4, rtol=1e-4)
    found, wanted = (torch.autograd.grad(values, weights, direction) for values in (in_c, expected))
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("in_c", [True, False])
def test_optimizer_is_clipped_adamw(monkeypatch, lanes, in_c):
    monkeypatch.setattr(fused, "is_built", lambda: in_c)
    torch.manual_seed(0)
    start = [torch.randn(5, 7), torch.randn(3)]
    ours, theirs = ([torch.nn.Parameter(tensor.clone()) for tensor in start] for _ in range(2))
    optimizer = Optimizer([([ours[0]], 0.1), ([ours[1]], 0.01)], 1e-5, max_grad_norm=0.5, weight_decay=0.2)
    groups = [{"params": [theirs[0]], "lr": 0.1}, {"params": [theirs[1]], "lr": 0.01}]
    reference = torch.optim.AdamW(groups, eps=1e-5, weight_decay=0.2)
    for _ in range(20):
        optimizer.minimise(sum(parameter.sin().sum() for parameter in ours))
        reference.zero_grad()
        sum(parameter.sin().sum() for parameter in theirs).backward()
        torch.nn.utils.clip_grad_norm_(theirs, 0.5)
        reference.step()
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"encoder": "fixed", "bias": False, "activation": "norm_relu"}])
def test_ppo_epoch_matches_autograd(lanes, settings):
    interface = Interface(tuple(map(Channel, "abcde")), (ActionChannel("u"), ActionChannel("v", low=0, high=3)))
    config = make_config(
        {"update": "c", "D": 40, "critic_hidden": (32, 32), "bound_weight": 0.5, "adam_eps": 1e-3, **settings}
    )
    learners = [PPO(config, interface, np.random.SeedSequence(0)) for _ in range(2)]
    x, w_re = torch.randn(150, 5), 2 * torch.randn(40, 2)
    for learner in learners:
        learner.actor.w_re.data.copy_(w_re)
    with torch.no_grad():
        means = learners[0].actor(x)
        actions = means + 0.5 * torch.randn(150, 2)
        old = learners[0].distribution(means, actions)[0] + 0.3 * torch.randn(150)
    batch = PPOBatch(x, x, actions, old, torch.randn(150), torch.randn(150))
    minibatches = np.split(np.random.default_rng(0).permutation(150), [70, 100])
    assert learners[0].update is not learners[0] and (means.abs() > 1).any()

    in_c = learners[0].update.fit(batch, minibatches, critic_steps=2, entropy_weight=0.1, rate_factor=1.0)
    expected = learners[1].fit(batch, minibatches, critic_steps=2, entropy_weight=0.1, rate_factor=1.0)

    learners[0].finish_learning()
    assert [learner.critic_optimizer.state()["counts"][0] for learner in learners] == [2, 2]
    assert 0.2 < np.mean(np.abs(expected - 1) > config.clip) < 0.8
    torch.testing.assert_close(in_c, expected, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(*(learner.networks.state_dict() for learner in learners), atol=2e-6, rtol=1e-5)
    for name in ("actor_optimizer", "critic_optimizer"):
        gradients = [list(getattr(learner, name).gradients.values()) for learner in learners]
        torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("settings", [{}, {"critic_bins": 0, "encoder": "fixed", "bias": False}])
def test_sac_actor_update_matches_autograd(lanes, settings):
    interface = Interface(tuple(map(Channel, "abcde")), (ActionChannel("u"), ActionChannel("v", low=0, high=3)))
    settings = {"algo": "sac", "D": 40, "critic_hidden": (32, 32), "temperature": 0.1, "adam_eps": 1e-3, **settings}
    learners = [
        SAC(make_config(settings | {"update": update}), interface, np.random.SeedSequence(0), truth_count=2)
        for update in ("c", "torch")
    ]
    batch = Minibatch(torch.randn(150, 7), torch.randn(150, 2))
    w_re = torch.randn(40, 2)
    reports = []
    for learner in learners:
        learner.actor.w_re.data.copy_(w_re)
        reports.append([learner.update_actor(batch, steps=0, rate_factor=1.0)["actor_loss"] for _ in range(3)])

    assert reports[0] == pytest.approx(reports[1], abs=1e-5)
    torch.testing.assert_close(*(learner.networks.state_dict() for learner in learners), atol=1e-5, rtol=1e-4)
    for name in ("actor_optimizer", "spread_optimizer"):
        gradients = [list(getattr(learner, name).gradients.values()) for learner in learners]
        assert all(gradient.any() for gradient in gradients[0])
        torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="it preloads GCC's sanitizer")
def test_the_extension_is_clean_under_the_sanitizers(tmp_path):
    source, flags = Path(__file__).parents[2] / "train/fused/_fused.c", "-O1 -shared -fPIC -Wall -Wextra -Werror"
    checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-isystem", sysconfig.get_path("include")]
    subprocess.run(["gcc", *flags.split(), *checks, source, "-o", tmp_path / "_fused.so"], check=True)
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    variables = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"}
    driver = [sys.executable, Path(__file__).with_name("fused_driver.py")]
    assert subprocess.check_output(driver, env=os.environ | variables | {"PYTHONPATH": str(tmp_path)}) == b"clean\n"
