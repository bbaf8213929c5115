import os
from contextlib import ExitStack, closing

import pytest

from harness.builtin.agent import Agent, AgentSettings
from harness.builtin.model import Model
from harness.builtin.tools import Toolbox
from harness.builtin.workspace import Workspace
from harness.rehearsal import ScriptedModel
from tests.builtin.support import KEY, Service


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(autouse=True)
def service(monkeypatch, cleanup):
    """Every address that the agent knows leads here, so that no test can reach a real one."""
    service = cleanup.enter_context(Service())
    for name in list(os.environ):
        if name.startswith("OPENAI_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HARNESS_AUTH_URL", service.url)
    monkeypatch.setenv("HARNESS_CHATGPT_URL", f"{service.url}/chatgpt")
    monkeypatch.setattr("harness.builtin.model.RETRY_PAUSES_SECONDS", (0, 0))
    return service


@pytest.fixture
def toolbox(workdir, cleanup):
    """Makes one, which approves every patch unless told otherwise."""
    return lambda folder=workdir, approve=lambda patch: True: Toolbox(
        cleanup.enter_context(closing(Workspace(folder))), approve
    )


@pytest.fixture
def events():
    return []


@pytest.fixture
def agent(toolbox, events, cleanup):
    def make(**settings):
        model = cleanup.enter_context(closing(Model(events.append)))
        return Agent(AgentSettings(**settings), model, toolbox(), events.append)

    return make


@pytest.fixture
def use_key(monkeypatch):
    def use(url):
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1/")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)

    return use


@pytest.fixture
def scripted(use_key, cleanup):
    def start(*script):
        model = cleanup.enter_context(ScriptedModel(script))
        use_key(model.url)
        return model

    return start
