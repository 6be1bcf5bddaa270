import json
from dataclasses import replace

import numpy as np
import pytest

from hdedge.runtime import InputError, Policy
from hdedge.runtime.format.model import Residual
from hdedge.runtime.format.policy_file import encode
from hdedge.runtime.interface.contract import Contract
from hdedge.runtime.interface.heads import Heads
from hdedge.runtime.twin import BlockTwin
from support.models import mixed_interface, plain_interface, random_block, random_model, wild_observations

CONTRACT = Contract([0.4, 0, 1.5, 0], [-0.9, -1, -1, -1], [0.33333, 1, 1, 1])
MIXED = mixed_interface()
INTERFACE = replace(MIXED, actions=(*MIXED.actions[:2], replace(MIXED.actions[2], low=-2, high=3), MIXED.actions[3]))
HEADS, ROWS = Heads(INTERFACE.actions), wild_observations(400, 19)


@pytest.fixture(params=["c", "numpy"])
def backend(request):
    return request.param


def base_and_corrected(block, backend, outside):
    base = random_model(INTERFACE)
    actions, model = Policy(encode(base)).act_batch(ROWS), replace(base, residual=Residual(block, CONTRACT))
    if not outside:
        return actions, Policy(encode(model), backend).act_batch(ROWS)
    actions[:, [0, 2]] *= np.float32(0.9993)  # between the levels
    model = replace(model, interface=INTERFACE.with_base_action_inputs(), base=None, ranges=np.zeros((23, 2), "f"))
    return actions, Policy(encode(model), backend).act_batch(np.hstack([ROWS, actions]))


@pytest.mark.parametrize("outside", [False, True])
def test_a_zero_residual_gives_exactly_the_base_within_the_bounds(backend, outside):
    block = random_block(23, 8, 2, squash=True)
    base, corrected = base_and_corrected(
        replace(block, readout=block.readout * 0, bias=block.bias * 0), backend, outside
    )
    unit = HEADS.to_unit(base)[:, 0]
    inside = (unit > -0.899) & (unit < 0.333)
    assert 50 < inside.sum() < 350 and corrected[inside].tobytes() == base[inside].tobytes()
    np.testing.assert_allclose(HEADS.to_unit(corrected)[:, 0], unit.clip(-0.9, 0.33333), atol=1e-4)


@pytest.mark.parametrize("outside", [False, True])
def test_the_kernel_combines_as_the_contract_does(backend, outside):
    block = random_block(23, 8, 2, squash=True)
    base, corrected = base_and_corrected(block, backend, outside)
    twin, unit = BlockTwin(block), HEADS.to_unit(base)
    r = twin.continuous_levels(twin.sums(twin.scale(np.hstack([ROWS, unit])))) / 16384
    assert r.std() > 0.3
    np.testing.assert_allclose(HEADS.to_unit(corrected), CONTRACT.combine(unit, r), atol=2e-3)
    assert (corrected[:, [1, 3]] == base[:, [1, 3]]).all()


def test_an_outside_base_is_held_to_the_bounds_and_to_whole_choices(backend):
    interface = INTERFACE.with_base_action_inputs()
    assert [(each.name, each.unit) for each in interface.observations[19:21]] == [
        ("base.drive", "V"),
        ("base.gear", ""),
    ]
    actions = Policy(encode(random_model(interface, residual=4)), backend).act_batch(wild_observations(300, 23))
    assert ((actions >= HEADS.low) & (actions <= HEADS.high)).all() and not (actions[:, [1, 3]] % 1).any()


def test_a_policy_describes_its_residual(backend):
    model = random_model(plain_interface().with_base_action_inputs(), bits=16, residual=7)
    described = json.loads(json.dumps(Policy(encode(model), backend).describe()))
    assert (described["D"], described["bits"], described["residual"]["D"]) == (7, 16, 7)
    assert Contract.from_json(described["residual"]["contract"]) == model.residual.contract
    assert {"residual_phi", "contract_scale"} <= set(model.arrays()) and "phi" not in model.arrays()


def test_a_contract_is_rounded_to_levels_with_its_bounds_inward():
    assert CONTRACT.channels.tolist() == [0, 2]
    assert CONTRACT.levels[:, 0].tolist() == [6554, -14745, 5461]
    assert Contract.from_json(CONTRACT.to_json()) == CONTRACT


MODEL = random_model(INTERFACE, residual=4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Contract([0.1, 0.1], [-1], [1, 1]), "each action channel"),
        (lambda: Contract([0], [-1], [1]), "not all 0"),
        (lambda: Contract([np.nan], [-1], [1]), "from 0 to 2"),
        (lambda: Contract([0.1], [0.5], [0.4]), "bounds"),
        (lambda: Contract([0.1], [-1.1], [1]), "bounds"),
        (lambda: Residual(random_block(23, 4, 2), CONTRACT), "squashed"),
        (lambda: replace(MODEL, residual=Residual(random_block(19, 4, 2, squash=True), CONTRACT)), "does not fit"),
        (
            lambda: replace(MODEL, residual=Residual(MODEL.residual.block, replace(CONTRACT, scale=[1, 1, 0, 0]))),
            "discrete",
        ),
        (lambda: replace(MODEL, base=None), "base action inputs"),
    ],
)
def test_a_faulty_residual_is_refused_with_the_reason(make, message):
    with pytest.raises(InputError, match=message):
        make()
