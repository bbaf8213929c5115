"""What differs from opencode. The records here are written for the tests."""

import json

from harness import RunSpec, build_command, run
from tests.support.agents import say


def test_the_helper_model_is_pinned_and_no_snapshot_is_left_in_the_repository():
    planned = build_command(RunSpec("kilo", "Go.", "/work", model="gpt-5.4"))

    assert json.loads(planned.env["KILO_CONFIG_CONTENT"]) == {"small_model": "openai/gpt-5.4", "snapshot": False}


def test_a_rejection_is_an_error_that_is_a_string(stub):
    rejection = say({"type": "error", "error": "run ended with an auto-rejected permission"})

    assert run(stub.spec(rejection, "exit 1", harness="kilo")).failure.kind == "permission"
