"""The fused critic against autograd."""

import pytest
import torch

from hdedge.train import critics


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize(
    ("rows", "widths"), [(1, (1, 32)), (256, (23, 128, 128)), (77, (40, 64, 32, 96)), (130, (64, 256))]
)
def test_values_and_gradients_match_autograd(monkeypatch, lanes, rows, widths):
    monkeypatch.setattr(critics, "MAX_LANES", lanes)
    torch.manual_seed(rows)
    weights = critics.Critics(2, widths[0], widths[1:], "norm_relu").weights
    inputs, direction = torch.randn(rows, widths[0], requires_grad=True), torch.randn(2, rows)

    fused = critics.FusedValues.apply(weights, inputs, widths, True)
    expected = critics.values_in_torch(weights, inputs, widths, "norm_relu")

    torch.testing.assert_close(fused, expected, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(critics.FusedValues.apply(weights, inputs, widths, False), fused, atol=0, rtol=0)
    torch.testing.assert_close(
        torch.autograd.grad(fused, [weights, inputs], direction),
        torch.autograd.grad(expected, [weights, inputs], direction),
        atol=2e-4,
        rtol=1e-3,
    )


@pytest.mark.parametrize("hidden", [(32, 32), (30, 20)], ids=["fused", "torch"])
def test_first_critic_moves_the_actions_alone(hidden):
    network, x, actions = (
        critics.Critics(2, 5, hidden, "norm_relu"),
        torch.randn(9, 3),
        torch.randn(9, 2).requires_grad_(),
    )
    network.first(x, actions).sum().backward()
    assert network.weights.grad is None
    torch.testing.assert_close(actions.grad, torch.autograd.grad(network(x, actions)[0].sum(), actions)[0])


def test_nan_is_not_swallowed():
    network = critics.Critics(1, 3, (32,), "norm_relu")
    assert network(torch.full((2, 2), torch.nan), torch.zeros(2, 1)).isnan().all()


@pytest.mark.parametrize("hidden", [(32, 32), (30, 20)], ids=["fused", "torch"])
def test_regression_gradient_is_that_of_the_weighted_squared_error(hidden):
    network, inputs = critics.Critics(2, 5, hidden, "norm_relu"), torch.randn(70, 5)
    targets, shares = torch.randn(70), torch.rand(70)
    errors = critics.values_in_torch(network.weights, inputs, (5, *hidden), "norm_relu") - targets
    gradient, found_errors = network.regress(inputs, targets.numpy(), shares.numpy())
    expected = torch.autograd.grad((shares * errors.square()).sum() / 2, network.weights)[0]
    torch.testing.assert_close((gradient, torch.tensor(found_errors)), (expected, errors), atol=1e-4, rtol=1e-3)
