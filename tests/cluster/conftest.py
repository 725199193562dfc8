import pytest

from rig.machines import Machines


@pytest.fixture(scope="module")
def machines():
    machines = Machines()
    yield machines
    machines.close()
