import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from harness import run
from tests.gateway.support import provider, spec_at
from tests.support.processes import wait_until


@pytest.fixture
def gateway(stub, workdir):
    """The gateway of a live run, with the `server` behind it and the `token` for it."""
    cancel, told = threading.Event(), workdir / "told"
    tell = 'echo "$ANTHROPIC_BASE_URL $ANTHROPIC_API_KEY" > draft; mv draft told; sleep 60'
    with provider() as server, ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, spec_at(stub, f"{server.url}/v1", tell, cancel=cancel))
        try:
            wait_until(lambda: told.exists() or running.done())
            url, token = told.read_text().split()
            yield SimpleNamespace(url=url, server=server, token={"authorization": f"Bearer {token}"})
        finally:
            cancel.set()
