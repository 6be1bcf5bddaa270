import pytest

from hdedge.sim.envs.spec import EnvSpec
from hdedge.sim.envs.task import Task
from support.boards import require_board, robot_interface
from support.models import random_policy


@pytest.fixture(scope="session", autouse=True)
def host_compiler():
    require_board("native")


@pytest.fixture(scope="session")
def policy():
    return random_policy(robot_interface())


@pytest.fixture
def policy_file(policy, tmp_path):
    path = tmp_path / "policy.hde"
    path.write_bytes(policy.data)
    return path


@pytest.fixture(scope="session")
def pendulum_interface():
    with Task(EnvSpec("InvertedPendulum-v5")) as task:
        return task.interface
