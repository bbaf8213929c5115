import json

import pytest

from tests.sessions.stubs import agent, spec_of


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def scripted(stub, workdir):
    """Makes the spec of a session whose agent runs one of these shell commands in each turn."""

    def make(*turns, **options):
        behaviour = {name: options.pop(name) for name in ("on_interrupt", "on_answer", "before") if name in options}
        return spec_of(agent(stub, *turns, **behaviour), workdir, **options)

    return make


@pytest.fixture
def heard(workdir):
    """What that agent has been sent."""
    return lambda: [json.loads(line) for line in (workdir / "heard").read_bytes().splitlines()]
