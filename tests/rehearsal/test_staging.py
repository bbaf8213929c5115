"""What reaches a CLI in a rehearsal."""

import pytest

from harness import run
from harness.rehearsal import rehearse


@pytest.mark.parametrize(
    ("harness", "name"),
    [
        ("claude-code", "ANTHROPIC_API_KEY"),
        ("claude-code", "ANTHROPIC_FOUNDRY_RESOURCE"),
        ("claude-code", "CLAUDE_CODE_USE_BEDROCK"),
        ("claude-code", "CLAUDE_CONFIG_DIR"),
        ("claude-code", "AWS_SECRET_ACCESS_KEY"),
        ("codex", "OPENAI_API_KEY"),
        ("codex", "https_proxy"),
        ("gemini", "GOOGLE_GENAI_USE_VERTEXAI"),
        ("opencode", "XDG_DATA_HOME"),
    ],
)
def test_env_reaches_the_tools_but_cannot_lead_to_an_account(stub, harness, name):
    spec = stub.spec("env", harness=harness, env={name: "the-real-one", "PROJECT_COLOUR": "blue"})

    with rehearse(spec) as rehearsal:
        seen = run(rehearsal.spec).stdout

    assert "PROJECT_COLOUR=blue" in seen
    assert "the-real-one" not in seen
