"""The real llama-server, with the small model that tests/provision/needs/small_model.py makes."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.processes import wait_until

MODEL = "small"
KEY = "dummy-key-of-llama-server"
ANSWER = "The answer is 42."
_LIFE_SECONDS = 600


class LlamaServer:
    def __init__(self, url):
        self.url = url

    def counters(self):
        """The prompt tokens that it has evaluated, which leaves out those it had cached, and the tokens it wrote."""
        page = httpx.get(f"{self.url}/metrics", headers={"authorization": f"Bearer {KEY}"}, timeout=60)
        metrics = dict(re.findall(r"(?m)^llamacpp:(\w+) (\S+)$", page.raise_for_status().text))
        return int(metrics["prompt_tokens_total"]), int(metrics["tokens_predicted_total"])


@contextmanager
def llama_server(folder, *, context_tokens=32768):
    """The model would never stop by itself, so a grammar holds it to `ANSWER`."""
    model, log = Path(os.environ["HARNESS_TEST_CACHE"], "folders/small-model/model.gguf"), folder / "llama-server.log"
    argv = [
        *("timeout", str(_LIFE_SECONDS), "llama-server", "--model", model, "--alias", MODEL, "--offline"),
        *("--host", "127.0.0.1", "--port", "0", "--api-key", KEY, "--metrics", "--no-warmup"),
        *("--ctx-size", str(context_tokens), "--parallel", "1", "--threads", "1", "--grammar", f'root ::= "{ANSWER}"'),
    ]

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"server is listening on (http://\S+)\n", log.read_text())

    with log.open("w") as output, subprocess.Popen(argv, stdout=output, stderr=output) as process:
        try:
            yield LlamaServer(wait_until(address)[1])
        finally:
            process.terminate()
