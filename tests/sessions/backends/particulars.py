"""What makes each CLI ask before a shell command, put a question or delegate, and a request that it answers."""

from harness import OmpSdkOptions, RequestPolicy
from harness.process.folders import data_folder, installed_programs
from harness.rehearsal import CallTool, Say

FILES_THAT_ASK = {name: {f"{name}.json": '{"permission": {"bash": "ask"}}'} for name in ("kilo", "opencode")}


def _omp():
    root = data_folder() / "clis/omp/current/lib/node_modules/@oh-my-pi/pi-coding-agent"
    options = OmpSdkOptions(root, "replaced-in-a-rehearsal", "environment")
    return {"omp_sdk": options, "executable": installed_programs() / "bun", "request_policy": RequestPolicy()}


FIELDS_THAT_ASK = {
    ("pi", "rpc"): {"request_policy": RequestPolicy()},
    ("gemini", "acp"): {"trust_workdir": True},
    ("qwen", "acp"): {"extra_args": ("--approval-mode", "default")},
    ("omp", "sdk"): _omp,
}

_COLOURS = [{"label": "Red", "description": "Warm"}, {"label": "Teal", "description": "Cool"}]
_ASKED = {"question": "Which colour?", "header": "Colour", "options": _COLOURS}
QUESTION_STEPS = {
    ("opencode", "rpc"): CallTool("question", {"questions": [_ASKED]}),
    ("omp", "sdk"): CallTool("ask", {"questions": [{"id": "colour", **_ASKED}]}),
    ("qwen", "acp"): CallTool("ask_user_question", {"questions": [{**_ASKED, "multiSelect": False}]}),
    ("kimi-code", "acp"): CallTool("AskUserQuestion", {"questions": [_ASKED]}),
}

_ERRAND = {"description": "Look around", "prompt": "Look around.", "subagent_type": "general"}
# The step that starts a subagent, and the step with which that one reports.
SUBAGENT_STEPS = {
    ("opencode", "rpc"): (CallTool("task", _ERRAND), Say("Found it.")),
    ("qwen", "acp"): (
        CallTool("agent", {**_ERRAND, "subagent_type": "general-purpose", "run_in_background": False}),
        Say("Found it."),
    ),
    ("omp", "sdk"): (
        CallTool("task", {"context": "None.", "tasks": [{"agent": "task", "task": "Look around."}]}),
        CallTool("yield", {"data": "Found it."}),
    ),
}

# For each protocol, a method with its parameters, and something that the reply holds.
REQUESTS = {
    "acp": ("initialize", {"protocolVersion": 1, "clientCapabilities": {}}, "agentCapabilities"),
    "codex": ("thread/loaded/list", {}, "data"),
    "opencode": ("GET /session", {"limit": 1}, "projectID"),
    "pi": ("get_session_stats", {}, "tokens"),
}
