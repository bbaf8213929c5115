"""The fields of a spec, and the files of a workdir, that make each CLI ask before a shell command."""

from harness.process.places import installed_programs
from harness.sessions.options import OmpSdkOptions
from harness.sessions.policy import RequestPolicy

FILES_THAT_ASK = {"opencode": {"opencode.json": '{"permission": {"bash": "ask"}}'}}


def _omp():
    package = (installed_programs() / "omp").resolve()
    root = next(folder for folder in package.parents if folder.name == "pi-coding-agent")
    return {"omp_sdk": OmpSdkOptions(root, "replaced-in-a-rehearsal", "environment"), "request_policy": RequestPolicy()}


FIELDS_THAT_ASK = {
    ("pi", "rpc"): {"request_policy": RequestPolicy()},
    ("gemini", "acp"): {"trust_workdir": True},
    ("qwen", "acp"): {"extra_args": ("--approval-mode", "default")},
    ("omp", "sdk"): _omp,
}
