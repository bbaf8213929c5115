"""The manual's examples, as they are written, with a stand-in for Claude Code on PATH."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.support.agents import FINISH, START

pytestmark = pytest.mark.real

ROOT = Path(__file__).parents[2]
PAGES = "".join((ROOT / page).read_text() for page in ("docs/other-languages.md", "ts/README.md"))
MISUSE = """
import { run, type Event } from "harness-runner";
const spec = { harness: "codex", prompt: "Go.", workdir: "." };
// @ts-expect-error
export const a = () => run({ ...spec, timeout_seconds: 1 });
// @ts-expect-error
export const b = () => run({ ...spec, nativeOptions: { kind: "codex", effort: "high" } });
// @ts-expect-error
export const c = (event: Event) => event.kind === "text" && event.tool;
"""


def examples(language):
    return re.findall(f"```{language}\n(.*?)```", PAGES, re.DOTALL)


@pytest.fixture
def env(stub, tmp_path):
    (tmp_path / "claude").symlink_to(stub.executable(START, FINISH))
    return {"PATH": os.pathsep.join([str(tmp_path), os.path.dirname(sys.executable), os.environ["PATH"]])}


def test_shell_examples(project, env, workdir):
    printed = [project.execute("sh", "-c", example, cwd=workdir, env=env) for example in examples("sh")]

    assert printed == ["Done. (100 tokens in, $0.25)\n", "Done.\n"]


def test_typescript_examples_compile_and_run_and_misuse_does_not_compile(project, env, workdir):
    files = [project.folder / f"example-{number}.ts" for number in range(len(examples("ts")))]
    for file, example in zip(files, examples("ts"), strict=True):
        file.write_text(example)
    (project.folder / "misuse.ts").write_text(MISUSE)

    project.compile("misuse.ts", *files)
    printed = [project.execute("node", file.with_suffix(".js"), cwd=workdir, env=env) for file in files]

    assert printed[0] == project.execute("bun", files[0], cwd=workdir, env=env) == "Done. (100 tokens in, $0.25)\n"
    assert ["Done." in text for text in printed] == [True] * 4
