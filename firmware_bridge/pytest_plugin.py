"""The `hdedge_hil` fixture, which pytest finds wherever hdedge is installed."""

from collections.abc import Callable
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hdedge")
    group.addoption("--hdedge-board", metavar="NAME", help="The board that hdedge_hil emulates. [default: native]")
    group.addoption("--hdedge-port", metavar="PORT", help="Run hdedge_hil on the real board at this port.")


@pytest.fixture
def hdedge_hil(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """`run_hil` on the board or port from the command line. It fails the test if a check fails."""
    from .hil import HilReport, run_hil

    def run(policy: Any, **options: Any) -> HilReport:
        if not options.keys() & {"board", "port"}:
            options |= {name: request.config.getoption(f"--hdedge-{name}") for name in ("board", "port")}
        report = run_hil(policy, **options)
        if not report.passed:
            pytest.fail(f"The hardware-in-the-loop test failed:\n{report}", pytrace=False)
        return report

    return run
