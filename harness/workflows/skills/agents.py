"""Where each coding agent looks for a project's skills. The names are those that Yield uses."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from harness.contract.checks import invalid, suggestion
from harness.process.environment import find_executable, search_path

_SHARED = ".agents/skills"
_IN_THE_SHARED_FOLDER = """
    amp antigravity antigravity-cli cline codex deepagents dexto firebender gemini-cli github-copilot kimi-code-cli
    loaf opencode promptscript replit universal warp zed
"""
_IN_A_FOLDER_OF_THEIR_NAME = """
    adal aider-desk augment bob codebuddy codemaker codestudio continue cortex crush cursor devin goose grok jazz
    junie kimchi kode lingma mcpjam moxby mux neovate ona openhands pi pochi qoder reasonix roo rovodev terramind
    tinycloud trae windsurf zcode zencoder
"""
_ELSEWHERE = {
    "astrbot": "data/skills",
    "autohand-code": ".autohand/skills",
    "claude-code": ".claude/skills",
    "codearts-agent": ".codeartsdoer/skills",
    "command-code": ".commandcode/skills",
    "droid": ".factory/skills",
    "eve": "agent/skills",
    "forgecode": ".forge/skills",
    "hermes-agent": ".hermes/skills",
    "iflow-cli": ".iflow/skills",
    "inference-sh": ".inferencesh/skills",
    "kilo": ".kilocode/skills",
    "kiro-cli": ".kiro/skills",
    "minimax-code": ".minimax/skills",
    "mistral-vibe": ".vibe/skills",
    "openclaw": "skills",
    "qoder-cn": ".qoder/skills",
    "qwen-code": ".qwen/skills",
    "tabnine-cli": ".tabnine/agent/skills",
    "trae-cn": ".trae/skills",
    "zenflow": ".zencoder/skills",
}
_FOLDERS = dict.fromkeys(_IN_THE_SHARED_FOLDER.split(), _SHARED) | _ELSEWHERE
_FOLDERS |= {agent: f".{agent}/skills" for agent in _IN_A_FOLDER_OF_THEIR_NAME.split()}
SKILL_FOLDERS = dict(sorted(_FOLDERS.items()))

VERIFIED = {"claude-code": "claude", "codex": "codex", "gemini-cli": "gemini", "qwen-code": "qwen"}
"""The agents whose real CLI is tested to offer a registered skill to its model, and their executables."""


def is_detected(agent: str, root: Path) -> bool:
    """Its CLI is on PATH, or the project has a hidden folder that is that agent's own."""
    folder = SKILL_FOLDERS[agent]
    if folder.startswith(".") and folder != _SHARED and (root / folder.partition("/")[0]).is_dir():
        return True
    return agent in VERIFIED and find_executable(VERIFIED[agent], search_path({})) is not None


def choose_agents(asked: Iterable[str], root: Path) -> list[str]:
    """Each of `asked` is names with commas between. `auto`, or no name at all, stands for the detected agents."""
    chosen = []
    for name in [name.strip() for names in asked for name in names.split(",") if name.strip()] or ["auto"]:
        if name == "auto":
            chosen += [agent for agent in SKILL_FOLDERS if is_detected(agent, root)]
        elif name in SKILL_FOLDERS:
            chosen.append(name)
        else:
            invalid("--agent", f"unknown agent {name!r}. {suggestion(name, SKILL_FOLDERS)}")
    return sorted(set(chosen)) or invalid("--agent", "no agent was detected. Name one: see `harness skill agents`.")
