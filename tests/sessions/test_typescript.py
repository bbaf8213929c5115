"""The TypeScript client's sessions, packed and installed as a user would have them."""

import dataclasses
import os
import re
from pathlib import Path

import pytest

from harness import open_record
from harness.rehearsal import Say, Shell
from harness.sessions import options
from harness.sessions.spec import SessionSpec
from tests.sessions.conformance import staged
from tests.sessions.stubs import ABORTED, agent, ask
from tests.support.agents import FINISH, START, message, say
from tests.ts.conftest import project, runtime  # noqa: F401

SOURCE = Path(__file__).parents[2] / "ts" / "src"


def test_every_field_of_a_spec_has_its_type():
    declared = set(
        re.findall(r"(\w+)\??:", (SOURCE / "session-contract.ts").read_text() + (SOURCE / "contract.ts").read_text())
    )
    classes = filter(dataclasses.is_dataclass, vars(options).values())
    names = {field.name for cls in (SessionSpec, *classes) for field in dataclasses.fields(cls)}

    assert {re.sub("_(.)", lambda found: found[1].upper(), name) for name in names} - declared == {
        "hooks",
        "callback",
        "matcher",
    }


@pytest.mark.real
def test_a_real_cli(project, runtime, workdir):  # noqa: F811
    source = """
        const session = await client.openSession(given);
        const turn = session.startTurn("Make it.");
        for await (const event of turn.events) {
          if (session.needsAnswer(event.requestId)) await session.respondApproval(event.requestId, "once");
        }
        const result = await turn.result;
        await session.close();
        const resumed = await client.openSession({ ...given, resume: JSON.parse(JSON.stringify(session.reference)) });
        report([result, await resumed.history(), client.getSessionCapabilities("codex", "rpc").features.list_models]);
        await resumed.close();
    """
    with staged("claude-code", "rpc", workdir) as rehearsal:
        rehearsal.extend([Shell("touch made"), Say("Made.")])
        spec = {name: getattr(rehearsal.spec, name) for name in ("harness", "backend", "workdir", "model", "env")}
        given = spec | {"inheritEnv": False, "claude": {"permissionMode": "default"}}
        result, history, grade = project.evaluate(runtime, source, given)

    assert (result["status"], result["tokensIn"]) == ("completed", rehearsal.model.total.tokens_in)
    assert (history[-1], grade, (workdir / "made").exists()) == ({"role": "assistant", "text": "Made."}, "native", True)


@pytest.mark.real
def test_a_callback_makes_pi_ask_in_a_recorded_rehearsal(project, runtime, workdir, tmp_path):  # noqa: F811
    source = """
        const session = await client.openSession({ ...given, onApproval: () => "reject" });
        const result = await session.run("Make it.", { effort: "low" });
        await session.close();
        report([result, session.runId]);
    """
    given = {"harness": "pi", "backend": "rpc", "workdir": workdir, "record": tmp_path / "runs"}
    result, run_id = project.evaluate(runtime, source, given | {"rehearse": [{"shell": "touch made"}]})

    assert (result["deniedTools"], result["eventsTruncated"], (workdir / "made").exists()) == (["bash"], False, False)
    assert open_record(run_id, tmp_path / "runs").result().denied_tools == ["bash"]


@pytest.mark.real
def test_defaults_and_refusals(project, runtime, stub, workdir, heard):  # noqa: F811
    source = """
        const seen = [await refusal(() => client.openSession({ ...given, backend: "sdk" }))];
        let session = await client.openSession({ ...given, maxBufferedEvents: 10 });
        seen.push((await session.run("Only the result.")).deniedTools);
        for await (const event of session.startTurn("Only the events.").events);
        const question = session.startTurn("A question.");
        for await (const event of question.events) {
          if (event.kind === "approval") await session.respondApproval(event.requestId, { myQuestion: "This" });
        }
        const endless = session.startTurn("Wait.");
        for await (const event of endless.events) break;
        seen.push(await refusal(() => session.startTurn("Too soon.")));
        await session.interrupt();
        seen.push(await refusal(() => session.run(" ")), (await endless.result).status);
        const flood = session.startTurn("Flood.");
        await flood.ended;
        seen.push((await flood.result).failure.kind);
        const unread = session.startTurn("Flood and fail.");
        await unread.result;
        seen.push(await refusal(async () => { for await (const event of unread.events); }));
        const compaction = session.compact();
        await session.interrupt();
        seen.push((await compaction).status);
        await session.close();
        seen.push(await refusal(() => session.listModels()));

        session = await client.openSession({ ...given, onApproval: () => { throw new Error("no"); } });
        seen.push((await session.run("Go.")).failure.message);
        await session.close();
        const requestPolicy = { allow: ["shell"] };
        session = await client.openSession({ ...given, requestPolicy, onApproval: process.abort });
        await session.run("Go.");
        await session.close();
        report(seen);
    """
    question = ask("AskUserQuestion", questions=[{"question": "myQuestion"}])
    flood = f"for _ in $(seq 50); do {say(message('More.'))}; done"
    executable = agent(stub, ask(), ask(), question, START, flood, f"{flood}; {ABORTED}", on_answer=FINISH)
    given = {"harness": "claude-code", "backend": "rpc", "workdir": workdir, "executable": executable}
    seen = project.evaluate(runtime, source, given)
    backend, denied, too_soon, empty, status, overflow, gap, compaction, closed, thrown = seen

    codes = [refusal[1] for refusal in (backend, too_soon, empty, closed)]
    assert codes == ["unsupported-backend", "unsupported-capability", "invalid-options", "session-closed"]
    assert (denied, status, overflow, thrown) == (["Bash"], "interrupted", "limit", "Error: no")
    assert (gap[2], compaction) == ("all but the first 10 events were dropped unread", "interrupted")
    answers = [line["response"]["response"] for line in heard() if line["type"] == "control_response"]
    assert [answer["behavior"] for answer in answers] == ["deny", "deny", "allow", "deny", "allow"]
    assert answers[2]["updatedInput"]["answers"] == {"myQuestion": "This"}


@pytest.mark.real
def test_the_manuals_example_compiles_and_runs(project, stub, workdir, tmp_path):  # noqa: F811
    (example,) = re.findall("```ts\n(.*?)```", (SOURCE.parents[1] / "docs/sessions.md").read_text(), re.DOTALL)
    (project.folder / "session.ts").write_text(example)
    (tmp_path / "claude").symlink_to(agent(stub, ask(), on_answer=FINISH))
    project.compile("session.ts")

    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    assert project.execute("node", project.folder / "session.js", cwd=workdir, env=env) == "native\nDone.\n"
