"""The flags that describe a run, and the spec that they stand for. `run_parameters` gives them to a command."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

from harness.cli import values
from harness.cli.files import read_object, read_text
from harness.cli.rehearsing import REHEARSE_HELP, SCRIPT_HELP, steps_of
from harness.contract.checks import invalid
from harness.contract.data import as_object
from harness.contract.endpoint import ModelApi
from harness.contract.spec import (
    DEFAULT_GRACE_SECONDS,
    DEFAULT_MAX_OUTPUT_BYTES,
    DEFAULT_TIMEOUT_SECONDS,
    PermissionPolicy,
    RunSpec,
)
from harness.scope.spec_data import options_class, spec_from_data


class Flag(NamedTuple):
    names: str
    metavar: str | None
    """None for a switch. With `...` at its end, the flag may be repeated."""
    help: str
    convert: Callable[[str, Any], object] = lambda option, value: value

    @property
    def is_repeatable(self) -> bool:
        return (self.metavar or "").endswith("...")


def _instructions(option: str, path: str) -> str:
    return read_text(option, path).replace("\r\n", "\n")


def _mcp_servers(option: str, path: str) -> dict[str, Any]:
    """The files of other programs have the servers under one key, and give each a `type` that its fields imply."""
    document = read_object(option, path)
    listed = as_object(option, document.get("mcpServers", document))
    servers = {name: as_object(f"{option}: {name}", server) for name, server in listed.items()}
    for name, server in servers.items():
        if (kind := server.pop("type", "stdio")) not in ("stdio", "http"):
            invalid(f"{option}: {name}.type", f"expected 'stdio' or 'http', got {kind!r}")
    return servers


# By section of the help, then by RunSpec field.
SECTIONS: Mapping[str, Mapping[str, Flag]] = {
    "What to run": {
        "harness": Flag("--harness -h", "NAME", "The agent's CLI. See `harness list`."),
        "workdir": Flag("--workdir -d", "DIR", "Where it works. Default: the current folder."),
        "model": Flag("--model -m", "NAME", "Default: the CLI's own choice."),
        "model_no_resolve": Flag("--model-no-resolve/--model-resolve", None, "Pass the model's name unchanged."),
        "effort": Flag("--effort", "LEVEL", "The reasoning effort."),
        "instructions": Flag("--instructions -i", "FILE", "Added to the repository's own.", _instructions),
        "instructions_via": Flag("--instructions-via", "HOW", "auto, or file to always lease the CLI's own file."),
        "agent": Flag("--agent", "FOLDER", "A portable agent to apply. See `harness agent`."),
        "goal": Flag("--goal", "TEXT", "What to work toward. Default: the agent's goal; '' for none."),
        "mcp_servers": Flag("--mcp-servers", "FILE", "JSON: MCP servers by name, as in .mcp.json.", _mcp_servers),
        "resume": Flag("--resume", "ID", "Continue this session."),
        "fallback": Flag("--fallback", "NAME[:MODEL]...", "What to try next if the provider fails."),
        "output_schema": Flag("--output-schema", "FILE", "A JSON Schema that the answer must fit.", read_object),
        "attachments": Flag("--attach", "FILE...", "An image for the model to see with the prompt."),
        "stdin": Flag("--stdin", "FILE", "Text for the agent's standard input.", read_text),
        "spec": Flag("--spec", "FILE", "A RunSpec as JSON. Other flags override it.", read_object),
    },
    "Endpoint": {
        "endpoint": Flag("--endpoint", "URL", "A model server, or openai, anthropic, gemini, openrouter or ollama."),
        "endpoint_api": Flag("--endpoint-api", "API", f"What it speaks: {', '.join(get_args(ModelApi))}."),
        "endpoint_key_env": Flag("--endpoint-key-env", "NAME", "The variable that holds its key."),
        "endpoint_headers": Flag(
            "--endpoint-header --endpoint-headers", "NAME=VALUE...", "Send a header.", values.headers
        ),
        "endpoint_max_output_tokens": Flag(
            "--endpoint-max-output-tokens", "N", "The longest reply to ask for.", values.whole_number
        ),
        "endpoint_temperature": Flag("--endpoint-temperature", "T", "For every call.", values.number),
        "endpoint_pin_model": Flag(
            "--endpoint-pin-model/--no-endpoint-pin-model", None, "Send side calls to the same model. Default: yes."
        ),
    },
    "Authority": {
        "permission_policy": Flag(
            "--permission-policy",
            "POLICY",
            f"{', '.join(get_args(PermissionPolicy))}. The default, upstream, is whatever the CLI allows: "
            "read-only on codex, everything on pi.",
        ),
        "allow": Flag("--allow", "RULE...", "Approve this too, as 'shell:pytest *' or mcp:jira."),
        "trust_workdir": Flag("--trust-workdir/--no-trust-workdir", None, "Tell the CLI to trust the folder."),
        "trust_agent": Flag("--trust-agent/--no-trust-agent", None, "Allow the agent's MCP servers and skill hooks."),
    },
    "Sandbox (each implies --sandbox)": {
        "sandbox": Flag("--sandbox/--no-sandbox", None, "Keep it to the workdir and its model."),
        "sandbox_read": Flag("--allow-read", "PATH...", "Let it read this too."),
        "sandbox_write": Flag("--allow-write", "PATH...", "Let it change this too."),
        "sandbox_hide": Flag("--hide", "PATH...", "Make this look empty. A relative path starts at the workdir."),
        "sandbox_allow_hosts": Flag("--allow-host", "HOST...", "Let it reach host, *.host or host:port."),
        "sandbox_network": Flag("--network", "WHAT", "model, or all to share this machine's. Default: model."),
        "sandbox_image": Flag("--image", "IMAGE", "Run it in a container of this image."),
    },
    "Limits": {
        "timeout_seconds": Flag(
            "--timeout -t", "TIME", f"As 90, 5m or none. Default: {DEFAULT_TIMEOUT_SECONDS // 60}m.", values.timeout
        ),
        "inactivity_timeout_seconds": Flag("--inactivity-timeout", "TIME", "The longest silence.", values.timeout),
        "grace_seconds": Flag(
            "--grace", "TIME", f"From asking it to stop to killing. Default: {DEFAULT_GRACE_SECONDS}s.", values.duration
        ),
        "max_cost_usd": Flag("--max-cost-usd", "USD", "Stop once it has spent more.", values.number),
        "max_tokens": Flag("--max-tokens", "N", "Stop once it has used more, in and out.", values.whole_number),
        "max_model_calls": Flag("--max-model-calls", "N", "Allow this many, with an endpoint.", values.whole_number),
        "max_retry_seconds": Flag(
            "--max-retry-seconds --max-retry", "TIME", "Give up on a failing endpoint after this long.", values.duration
        ),
        "max_memory_bytes": Flag("--max-memory", "SIZE", "For the whole process tree, as 2G.", values.size),
        "max_processes": Flag("--max-processes", "N", "For the whole process tree.", values.whole_number),
        "max_output_bytes": Flag(
            "--max-output", "SIZE", f"Kept of each stream. Default: {DEFAULT_MAX_OUTPUT_BYTES >> 20}M.", values.size
        ),
        "prices": Flag("--prices", "FILE", "JSON: each model's dollars per million tokens.", read_object),
    },
    "Rehearsal": {
        "rehearse": Flag("--rehearse", None, REHEARSE_HELP),
        "script": Flag("--script", "FILE", SCRIPT_HELP),
    },
    "Workspace": {
        "track_changes": Flag("--track-changes/--no-track-changes", None, "Record its changes. See `harness undo`."),
        "workspace": Flag("--workspace", "KIND", "copy or worktree, to work apart. See `harness apply`."),
        "undo_on_failure": Flag("--undo-on-failure/--no-undo-on-failure", None, "Take its changes back if it fails."),
    },
    "Records": {
        "record": Flag("--record/--no-record", None, "Keep its events, output and result. See `harness runs`."),
        "record_dir": Flag("--record-dir", "DIR", "The same, in this folder."),
        "labels": Flag("--label", "KEY=VALUE...", "Shown by `harness runs` and `harness ps`.", values.labels),
    },
    "The agent's process": {
        "env": Flag("--env", "NAME=VALUE...", "Set a variable. A bare NAME passes yours on.", values.variables),
        "unset_env": Flag("--unset-env", "NAME...", "Keep one of your variables from it.", values.unset_variables),
        "inherit_env": Flag(
            "--inherit-env/--no-inherit-env", None, "Pass on your variables (default), or not even PATH and HOME."
        ),
        "minimal_env": Flag("--minimal-env", None, "Inherit only what the CLI needs to run and to sign in."),
        "executable": Flag("--executable", "PATH", "Run this instead of the CLI on PATH."),
        "config_home": Flag("--config-home", "DIR", "Another configuration folder for the CLI."),
        "config_file": Flag("--config-file", "FILE", "Another configuration file for the CLI."),
        "native_options": Flag("--native-option", "NAME=VALUE...", "A native option. See `harness list NAME`."),
        "extra_args": Flag("--extra-arg", "ARG...", "Pass an argument to the CLI unchecked."),
        "backend": Flag("--backend", "NAME", "A run takes only cli."),
    },
}
FLAGS = {field: flag for section in SECTIONS.values() for field, flag in section.items()}
_ENDPOINT_FLAGS = SECTIONS["Endpoint"].keys()
_SANDBOX_FLAGS = SECTIONS["Sandbox (each implies --sandbox)"].keys()
OPTION_OF = {"record_dir": "record", "script": "rehearse", **dict.fromkeys(_ENDPOINT_FLAGS, "endpoint")}
OPTION_OF |= dict.fromkeys(_SANDBOX_FLAGS, "sandbox")


class RunFlags:
    """The run flags that were given, with their files read."""

    def __init__(self, typed: Mapping[str, Any]) -> None:
        given = {field: value for field, value in typed.items() if value is not None}
        self._values: dict[str, Any] = {
            field: FLAGS[field].convert(FLAGS[field].names.split()[0], value) for field, value in given.items()
        }

    def data(self, prompt: str | None = None, /, **defaults: Any) -> dict[str, Any]:
        """The fields that are set, as `spec_from_data` takes them: by a flag, else by `--spec`, else by `defaults`."""
        flags = dict(self._values)
        base = {"workdir": ".", **defaults, **flags.pop("spec", {})}
        if prompt is not None:
            flags["prompt"] = read_text("PROMPT", prompt) if prompt == "-" else prompt
        if (harness := flags.get("harness", base.get("harness"))) is None:
            invalid("harness", "choose one with -h NAME. `harness list` shows them.")
        if (record_dir := flags.pop("record_dir", None)) is not None and flags.get("record", True):
            flags["record"] = record_dir
        if (script := flags.pop("script", None)) is not None:
            flags["rehearse"] = steps_of(flags.get("rehearse", False), script)
        if parts := {name: flags.pop(name) for name in flags.keys() & _ENDPOINT_FLAGS}:
            flags["endpoint"] = _endpoint(parts, base.get("endpoint"))
        _fold_environment(flags)
        if parts := {name: flags.pop(name) for name in flags.keys() & _SANDBOX_FLAGS}:
            flags["sandbox"] = sandbox_data(parts, base.get("sandbox"))
        if "native_options" in flags:
            flags["native_options"] = values.field_values(
                "--native-option", flags["native_options"], options_class(harness)
            )
        for field in ("env", "labels", "mcp_servers", "native_options", "prices"):
            if field in flags and isinstance(base.get(field), Mapping):
                flags[field] = {**base[field], **flags[field]}
        return base | flags

    def spec(self, prompt: str | None = None, /, **defaults: Any) -> RunSpec:
        """A command that can do without a prompt passes the default `prompt=""`."""
        data = self.data(prompt, **defaults)
        if "prompt" not in data:
            invalid("prompt", "is missing. Give it as an argument, or `-` to read it from stdin.")
        return spec_from_data(data)


def _fold_environment(flags: dict[str, Any]) -> None:
    """`env` and `inherit_env` have two flags each."""
    if dropped := flags.pop("unset_env", None):
        if both := dropped.keys() & flags.get("env", ()):
            invalid("--unset-env", f"{min(both)} is also set by --env")
        flags["env"] = flags.get("env", {}) | dropped
    if flags.pop("minimal_env", False):
        if "inherit_env" in flags:
            invalid("--minimal-env", "takes the place of --inherit-env and --no-inherit-env")
        flags["inherit_env"] = "minimal"


def _endpoint(flags: dict[str, Any], base: object) -> dict[str, Any]:
    """A new `--endpoint` replaces the whole of an earlier one, whose key and headers are not meant for it."""
    if "endpoint" in flags:
        base = flags.pop("endpoint")
    if base is None:
        invalid(FLAGS[min(flags)].names.split()[0], "needs --endpoint")
    given = {name.removeprefix("endpoint_"): value for name, value in flags.items()}
    return {**(base if isinstance(base, Mapping) else {"url": base}), **given}


def sandbox_data(flags: dict[str, Any], base: object) -> dict[str, Any] | bool:
    """A flag that may be repeated adds to the list in `base`."""
    if not flags.pop("sandbox", True):
        return invalid(FLAGS[min(flags)].names, "conflicts with --no-sandbox") if flags else False
    data = dict(base) if isinstance(base, Mapping) else {}
    for flag, value in flags.items():
        earlier = data.get(name := flag.removeprefix("sandbox_"))
        data[name] = [*earlier, *value] if isinstance(earlier, list) and isinstance(value, list) else value
    return data or True
