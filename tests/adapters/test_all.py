"""What holds for every adapter, whatever its CLI."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest

import harness
from harness import HarnessError, RunSpec, SubprocOutcome, build_command, get_adapter, list_adapters, parse_output
from harness.adapters import Stage
from harness.adapters._draft import MAX_ARGUMENT_BYTES
from harness.contract.capabilities import FEATURES
from harness.rehearsal import Shell, allow_shell
from harness.scope.planning import make_plan
from harness.verification.scenarios.scenario_run import WithoutShell

PROMPT = "Mend the fence."
LARGE = "All work and no play. " * 14_000
# For each feature, the fields that ask for it.
ASKING_FOR = {
    "model": {"model": "openai/gpt-4o"},
    "instructions": {"instructions": "Be brief."},
    "instructions_file": {"instructions": "Be brief.", "instructions_via": "file", "trust_workdir": True},
    "large_prompt": {"prompt": LARGE},
    "stdin": {"stdin": "Some input."},
    "config_home": {"config_home": "/absent/home"},
    "config_file": {"config_file": "/absent/settings.yaml", "model": None},
    "resume": {"resume": "0f8fad5b-d9cb-469f-a165-70867728950e"},
    "output_schema": {"output_schema": {"type": "object"}},
    "effort": {"effort": "high"},
}


@pytest.fixture(params=list_adapters())
def adapter(request):
    return get_adapter(request.param)


@pytest.fixture
def spec(adapter, monkeypatch):
    monkeypatch.setattr("harness.scope.planning._new_uuid", lambda: "00000000-0000-4000-8000-000000000001")
    model = adapter.rehearsal_model or ("gpt-5.4" if adapter.capabilities().supports("model") else None)
    return RunSpec(adapter.name, PROMPT, "/absent/project", model=model, inherit_env=False)


def command_of(spec, **changes):
    return make_plan(replace(spec, **changes)).command


def everything_in(command):
    return "\n".join([*command.args, *command.env.values(), command.stdin or "", *(f.content for f in command.files)])


def test_the_declarations_are_complete_and_consistent(adapter):
    capabilities = adapter.capabilities()

    assert list(capabilities.features) == list(FEATURES)
    assert set(capabilities.features.values()) <= {"native", "emulated", "unsupported"}
    assert set(adapter.headless_only) <= set(FEATURES)
    assert adapter.how_to_install()
    assert adapter.login_hint
    assert adapter.graceful_signal in signal.Signals.__members__
    assert adapter.observed == bool(adapter.rehearsal_model)
    assert adapter.version or not (adapter.observed or adapter.package)


def test_native_options_are_public_and_name_their_harness(adapter):
    options = adapter.options

    assert options is None or (getattr(harness, options.__name__), options.kind) == (options, adapter.name)


def test_tokens_that_are_not_exact_are_explained(adapter):
    assert adapter.capabilities().features["tokens"] == "native" or any("token" in n.lower() for n in adapter.notes)


@pytest.mark.parametrize("feature", ASKING_FOR)
def test_an_option_changes_the_command_if_it_is_claimed_and_is_refused_if_not(adapter, spec, feature):
    fields = ASKING_FOR[feature] | ({"effort": adapter.efforts[0]} if feature == "effort" and adapter.efforts else {})

    if adapter.capabilities().supports(feature):
        assert command_of(spec, **fields) != command_of(spec, trust_workdir="trust_workdir" in fields)
    else:
        with pytest.raises(HarnessError) as refusal:
            command_of(spec, **fields)
        assert refusal.value.code == "unsupported-capability"
        assert refusal.value.message.partition(":")[0] in fields


def test_each_policy_is_planned_if_it_is_claimed_and_refused_if_not(adapter, spec):
    for policy in ("read-only", "edit", "bypass"):
        if policy in adapter.capabilities().permission_policies:
            assert set(adapter.permissions[policy]) <= set(command_of(spec, permission_policy=policy).args)
        else:
            with pytest.raises(HarnessError, match=r"^permission_policy"):
                command_of(spec, permission_policy=policy)


def test_nothing_is_bypassed_or_trusted_unasked(adapter, spec):
    plain = "\0".join(command_of(spec).args)

    for grant in filter(None, [adapter.permissions.get("bypass"), adapter.trust_args]):
        assert "\0".join(grant) not in plain


@pytest.mark.parametrize("for_host", [False, True])
def test_text_of_any_size_is_carried_whole_within_the_limits_of_exec_or_refused_by_name(spec, for_host):
    for name in ("prompt", "instructions"):
        for text in ("--help", LARGE.strip()):
            try:
                command = make_plan(replace(spec, **{name: text}), "external" if for_host else "run").command
            except HarnessError as refusal:
                assert refusal.message.startswith((name, "prompt"))
                continue
            assert text in everything_in(command)
            assert all(len(part) < MAX_ARGUMENT_BYTES + 1000 for part in [*command.args, *command.env.values()])


def test_planning_is_repeatable_and_puts_private_files_only_in_the_private_folder(spec):
    command = command_of(spec, instructions="Be brief.")

    assert command == command_of(spec, instructions="Be brief.")
    assert all(file.path.is_relative_to(command.cwd if file.projected else command.scratch) for file in command.files)
    assert not any(map(os.path.exists, filter(None, [command.cwd, command.scratch])))


def test_an_interactive_command_is_planned_where_one_is_claimed(adapter, spec):
    opening = replace(spec, prompt="", model=None)

    if adapter.capabilities().supports("interactive"):
        assert build_command(opening, interactive=True).stdin is None
    else:
        with pytest.raises(HarnessError, match=r"^interactive"):
            build_command(opening, interactive=True)


@pytest.mark.parametrize(("exit_code", "noise"), [(1, ""), (1, "Oops.\n{}\n[]\n"), (0, "")])
def test_output_that_says_nothing_is_a_failure_with_unknown_usage(spec, tmp_path, exit_code, noise):
    outcome = SubprocOutcome(exit_code=exit_code, stdout=noise, stderr=noise)

    result = parse_output(replace(spec, env={"HOME": str(tmp_path)}), outcome)

    assert (result.ok, result.parse_error) == (False, None)
    assert (result.tokens_in, result.tokens_out, result.cost_usd) == (None, None, None)


@pytest.mark.parametrize("name", [name for name in list_adapters() if get_adapter(name).rehearsal_model])
def test_a_rehearsal_points_at_the_scripted_model_and_stays_in_its_home(name):
    adapter, url = get_adapter(name), "http://127.0.0.1:1"

    staging = adapter.stage(Stage(url, Path("/absent/home"), adapter.rehearsal_model, "the-key"))

    private, public = "\n".join([*staging.env.values(), *staging.files.values()]), "\n".join(staging.extra_args)
    assert url in private + public
    assert ("the-key" in private, "the-key" in public) == (True, False)
    assert all(Path(os.path.normpath(Path("/absent/home", file))).is_relative_to("/absent") for file in staging.files)
    assert isinstance(adapter, WithoutShell) or not isinstance(adapter.shell_step(Shell("true")), Shell)
    assert build_command(allow_shell(RunSpec(name, PROMPT, "/absent/project"))).cmd == adapter.executable
