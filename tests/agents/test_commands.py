import json
from pathlib import Path

from harness.catalog import Match, find_harnesses
from tests.support.agents import FINISH, START
from tests.support.cli import harness

EXAMPLE = Path(__file__).parents[2] / "examples" / "agent"


def test_run_takes_a_collections_agent_and_harness_and_is_recorded(folder, stub, workdir, tmp_path):
    listing = "default_provider: claude:sdk\nagents: {a: a, b: b}"
    root = folder({"yoke.yaml": listing, "a/instructions.md": "A.", "b/agent.yaml": "description: B.\nmodel: haiku"})
    flags = ["-d", workdir, "--executable", stub.executable(START, 'echo "$@" >&2', FINISH), "--json"]
    env = {"HARNESS_DATA_DIR": str(tmp_path / "kept"), "HARNESS_STATE_DIR": str(tmp_path / "state")}

    done = harness("agent", "run", root, "Go.", "--name", "b", *flags, env=env)

    assert done.status == 0 and "--model haiku" in done.json["stderr"]
    assert json.dumps(str(root / "b")) in harness("show", done.json["run_id"], "--json", env=env).stdout


def test_explain_shows_each_part_and_fails_if_a_run_would_be_refused(folder):
    root = folder({"agent.yaml": "description: D\ntools: {}", "skills/a.md": "Do."})

    shown = harness("agent", "explain", root, "-h", "pi")
    refused = harness("agent", "explain", root, "-h", "aider", "--json")

    rows = [line.split()[:2] for line in shown.stdout.splitlines()[1:]]
    assert (shown.status, rows) == (0, [["instructions", "native"], ["tools", "native"], ["skills.a", "native"]])
    assert refused.status == 1 and refused.json["refusal"].startswith("agent.tools: aider cannot")


def test_install_lists_what_it_wrote(workdir):
    done = harness("agent", "install", EXAMPLE, "-h", "codex", "--target", workdir, "--json")

    assert str(workdir / ".codex/agents/fact-checker.toml") in done.json["files"]
    assert all(Path(path).is_file() for path in done.json["files"])


def test_list_finds_a_backend_by_features_of_sessions_and_of_agents():
    found = harness("list", "claude-code", "--require", "fork", "--require", "skills", "--native", "--json").json

    features = {"fork": "native", "skills": "native"}
    assert found == {"matches": [{"harness": "claude-code", "backend": "rpc", "features": features}]}


def test_emulation_counts_unless_it_is_ruled_out(refusal):
    emulated = Match("codex", None, {"skills": "emulated"})

    assert emulated in find_harnesses("skills") and emulated not in find_harnesses("skills", native=True)
    assert refusal(find_harnesses, "skils").endswith("Did you mean 'skills'?")


def test_a_backend_that_takes_no_flags_is_not_credited_with_them():
    backends = {match.backend for match in find_harnesses("skills", native=True) if match.harness == "omp"}

    assert None in backends and not {"acp", "sdk"} & backends
