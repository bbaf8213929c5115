import anyio
import pydantic
import pytest

from harness import HarnessError
from harness.contract.spec import AgentOptions
from harness.process.steps import drive
from harness.process.steps_async import drive_async
from harness.scope.scope import Scope
from harness.workflows.engine.agent_tasks import is_spend_partial, run_agent, total_spend
from harness.workflows.engine.commands import resolve_interrupted, run_command
from harness.workflows.engine.questions import Question, ask_user
from tests.support.agents import FINISH, START, result, say
from tests.support.processes import python_program, wait_until


def scope():
    return Scope(AgentOptions(), "workflow")


def command(journal, text, **options):
    journal.request("c", "run_command", text)
    return drive(run_command(scope(), journal, "c", text, **options))


def agent(journal, spec):
    journal.request("a", "agent_task", spec.prompt)
    return drive(run_agent(scope(), journal, "a", spec))


def test_a_command_runs_once_with_capped_output_and_no_survivor(reopen, workdir, census):
    text = f"echo x >> count; setsid {census.sleeper} & {census.shell_wait_for(1)}; seq 1000; exit 3"
    for _ in range(2):
        with reopen() as journal:
            ran = command(journal, text, cwd=workdir, max_output_bytes=4)
        assert (ran.exit_code, ran.stdout, ran.truncated) == (3, "1\n2\n", True)
    assert ((workdir / "count").read_text(), census.survivors()) == ("x\n", [])


def test_a_command_that_could_not_start_may_be_tried_again(reopen, workdir):
    with reopen() as journal:
        with pytest.raises(HarnessError, match="cwd"):
            command(journal, "echo hi", cwd=workdir / "none")
        assert command(journal, "echo hi", cwd=workdir).stdout == "hi\n"


@pytest.mark.parametrize(("remedy", "exit_code", "count"), [("rerun", 0, "x\nx\n"), ("fail", -1, "x\n")])
def test_a_command_in_flight_at_a_kill_waits_for_a_decision(path, reopen, workdir, census, remedy, exit_code, count):
    text = f"echo x >> count; [ -e again ] || {census.sleeper}"
    source = """
        import pathlib, sys
        from harness.contract.spec import AgentOptions
        from harness.process.steps import drive
        from harness.scope.scope import Scope
        from harness.workflows.engine.commands import run_command
        from harness.workflows.engine.journal import RunJournal
        journal = RunJournal.open(pathlib.Path(sys.argv[1]), kind="workflow")
        journal.request("c", "run_command", sys.argv[2])
        drive(run_command(Scope(AgentOptions(), "workflow"), journal, "c", sys.argv[2], cwd=sys.argv[3]))
    """
    with python_program(source, path, text, workdir):
        census.wait_for(1)
    wait_until(lambda: not census.survivors())
    (workdir / "again").touch()
    with reopen() as journal:
        with pytest.raises(HarnessError, match="interrupted-command"):
            command(journal, text, cwd=workdir)
        resolve_interrupted(journal, remedy)
        assert command(journal, text, cwd=workdir).exit_code == exit_code
    assert (workdir / "count").read_text() == count


def test_a_failed_run_is_retried_an_ok_one_replayed_and_both_are_counted(reopen, stub):
    failing = stub.spec(START, say(result(is_error=True)), "exit 1")
    with reopen() as journal:
        assert not agent(journal, failing).ok
    with reopen() as journal:
        first = agent(journal, stub.spec(START, FINISH))
    with reopen() as journal:
        assert agent(journal, failing) == first
        assert (first.text, total_spend(journal.history).cost_usd) == ("Done.", 0.5)


def test_a_run_that_a_crash_cut_short_is_run_again_and_leaves_the_spend_partial(reopen, stub):
    with reopen() as journal:
        journal.request("a", "agent_task", "Go.")
        assert not is_spend_partial(journal.history)
        journal.begin("a")
    with reopen() as journal:
        assert agent(journal, stub.spec(START, FINISH)).ok
        assert is_spend_partial(journal.history)


def test_a_replayed_answer_is_the_model_again(reopen, stub):
    class Verdict(pydantic.BaseModel):
        score: int

    spec = stub.spec(START, say(result('{"score": 7}', structured_output={"score": 7})), output_schema=Verdict)
    for _ in range(2):
        with reopen() as journal:
            assert agent(journal, spec).data == Verdict(score=7)


def test_operations_overlap(reopen, stub, workdir, census):
    meet = f"{census.sign_in}; {census.shell_wait_for(2)}"

    async def both(journal):
        async with anyio.create_task_group() as group:
            group.start_soon(drive_async, run_agent(scope(), journal, "a", stub.spec(meet, START, FINISH)))
            await drive_async(run_command(scope(), journal, "c", f"{meet}; echo met", cwd=workdir))

    with reopen() as journal:
        a, c = journal.request("a", "agent_task", 1), journal.request("c", "run_command", 2)
        anyio.run(both, journal)
    assert (a.result, c.result["stdout"]) == ("Done.", "met\n")


def test_a_question_is_asked_until_it_has_a_fitting_answer(reopen):
    question = Question("Ship?", {"yes": "Ship it", "no": ""})
    with reopen() as journal:
        journal.request("q", "ask_user", "Ship?")
        assert ask_user(journal, "q", question, lambda _: None) is None
        with pytest.raises(HarnessError, match="schema-invalid: 'maybe' is not one of 'yes', 'no'"):
            ask_user(journal, "q", question, lambda _: "maybe")
        assert ask_user(journal, "q", question, lambda _: "yes") == "yes"
    with reopen() as journal:
        assert ask_user(journal, "q", question, lambda _: "no") == "yes"
