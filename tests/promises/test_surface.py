"""Every import, argument, flag and setting of the release is still there."""

import json
from pathlib import Path

import pytest

from support import surface

RELEASED = json.loads((Path(__file__).parents[1] / "data/release-1/surface.json").read_text())


@pytest.mark.parametrize("module", RELEASED["modules"])
def test_names_and_arguments(module):
    assert surface.losses(RELEASED["modules"][module], surface.describe_module(module)) == []


def test_commands_and_flags():
    assert surface.losses(RELEASED["commands"], surface.commands()) == []


def test_settings():
    assert surface.losses(RELEASED["settings"], surface.settings()) == []


def test_the_comparison_sees_each_kind_of_break():
    def released(policy, steps=5, *, seed=0): ...
    def extended(policy, steps=5, hz=0, *, seed=0, log=None): ...
    def reordered(steps, policy, *, seed=1, log): ...

    assert surface.losses(surface.describe(released), surface.describe(extended)) == []
    assert len(surface.losses(surface.describe(released), surface.describe(reordered))) == 5
