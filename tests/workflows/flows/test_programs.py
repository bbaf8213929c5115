import asyncio
import threading

import anyio
import pytest

from harness import HarnessError
from harness.records.reading import list_records
from harness.workflows.engine.history import Operation
from harness.workflows.flows.results import StepFailed
from harness.workflows.flows.running import run_workflow_async
from harness.workflows.flows.step_keys import followers


def test_a_program_in_a_folder(project):
    project.write({"flow/workflow.yaml": "args: {topics: [a, b]}"})
    project.program("""
        async def main(ctx):
            async with ctx.phase("plan"):
                plan, echo = await ctx.parallel(ctx.agent("main", "plan"), ctx.run_command(["echo", "$HOME; *"]))
            reviews = await ctx.pipeline(ctx.args["topics"], lambda t: ctx.agent("reviewer", t), phase="review")
            return {"plan": plan, "echo": echo.stdout, "reviews": ctx.summarize([*reviews, None, 0], separator="|")}
    """)

    result = project.run()

    assert result.data == {"plan": "<plan>", "echo": "$HOME; *\n", "reviews": "<a>|<b>|0"}
    places = [("1.1.1", "plan"), ("1.2.1", "plan"), ("2.1.1", "review"), ("2.2.1", "review")]
    assert [(step.key, step.phase) for step in result.steps] == places
    assert not list(project.folder.rglob("__pycache__"))


@pytest.mark.parametrize("together", [lambda ctx: ctx.parallel, lambda ctx: asyncio.gather])
def test_branches_replay_whatever_order_they_finished_in(project, together):
    async def main(ctx):
        async def branch(first, second):
            await ctx.agent("main", first)
            return await ctx.agent("main", second)

        results = await together(ctx)(branch("wait:fast", "slow"), branch("quick", "make:fast"))
        await ctx.agent("main", "need:key")
        return ctx.summarize(results)

    run_id = project.run(main).run_id
    project.make("key")

    assert project.run(main, resume=run_id).output == "<slow>\n<make:fast>"
    assert project.prompts[2:] == ["make:fast", "slow", "need:key", "need:key"]


def test_a_failure_that_the_program_went_on_from_is_replayed(project):
    async def main(ctx):
        try:
            first = await ctx.agent("main", "need:key")
        except StepFailed:
            first = await ctx.agent("main", "fallback")
        return f"{first} {await ctx.agent('main', 'need:key again')}"

    run_id = project.run(main).run_id
    project.make("key")

    assert project.run(main, resume=run_id).output == "<fallback> <need:key again>"
    assert project.prompts.count("need:key") == 1


def test_a_failure_that_ended_the_program_is_retried_whatever_came_after_it(project):
    async def main(ctx):
        try:
            await ctx.agent("main", "need:key")
            return await ctx.agent("main", "next")
        finally:
            await ctx.run_command("echo >> cleaned")

    run_id = project.run(main).run_id
    project.make("key")

    assert project.run(main, resume=run_id).output == "<next>"
    assert (project.workdir / "cleaned").read_text() == "\n\n"


def test_a_resume_keeps_its_pace_and_retries_only_what_failed(project):
    async def main(ctx):
        return [(await ctx.agent("main", prompt)).ok for prompt in ("need:key", "other")]

    run_id = project.run(main, fail_fast=False).run_id
    assert project.run(main, resume=run_id).data == [False, True]
    project.make("key")

    assert project.run(main, resume=run_id).data == [True, True]
    assert project.prompts == ["need:key", "other", "need:key", "need:key"]


async def in_a_pipeline(ctx):
    prompts = ["wait:never", "wait:last need:key", "first", "second", "make:last"]
    try:
        await ctx.pipeline(prompts, lambda prompt: ctx.agent("main", prompt), concurrency=3)
    except StepFailed as error:
        return error.step.key


async def in_its_own_tasks(ctx):
    failed, _ = await asyncio.gather(ctx.agent("main", "need:key"), ctx.agent("main", "ok"), return_exceptions=True)
    return failed.step.key


async def after_the_programs_own_delay(ctx):
    """The step that is stopped must wait for the failure that stops it, however long that takes to be replayed."""

    async def fail_late():
        await anyio.sleep(0.3)
        await ctx.agent("main", "wait:began need:key")

    try:
        await ctx.parallel(ctx.agent("main", "make:began wait:never"), fail_late())
    except StepFailed as error:
        return error.step.key


async def one_after_another(ctx):
    failed = []

    async def attempt(prompt):
        try:
            await ctx.agent("main", prompt)
        except StepFailed as error:
            failed.append(error.step.key)
        await ctx.run_command("touch failed")

    await ctx.parallel(attempt("wait:failed need:key"), attempt("need:key"))
    return failed


@pytest.mark.parametrize("fail", [in_a_pipeline, in_its_own_tasks, after_the_programs_own_delay, one_after_another])
def test_a_caught_failure_among_branches_is_replayed_as_it_was(project, fail):
    async def main(ctx):
        await ctx.agent("main", f"after [{await fail(ctx)}]")
        return await ctx.ask_user("Go on?")

    paused, paid = project.run(main), project.prompts
    project.make("key")

    assert project.run(main, resume=paused.run_id, answer="yes").output == "yes"
    assert project.prompts == paid


def test_a_completed_run_stays_completed(project):
    async def main(ctx):
        try:
            return await ctx.agent("main", "need:key")
        except StepFailed:
            return "fallback"

    assert project.run(main, resume=project.run(main).run_id).output == "fallback"
    assert len(project.calls) == 1


def test_a_question_in_a_task_group_pauses(project):
    async def main(ctx):
        async with anyio.create_task_group() as group:
            group.start_soon(ctx.ask_user, "Ship?")

    assert project.run(main).status == "paused"


@pytest.mark.parametrize(
    ("key", "other", "expected"),
    [
        ("2", "10", True),
        ("2", "1", False),
        ("1.1.1", "1.2.1", False),
        ("1.1.1", "1.1.2", True),
        ("1.2.1", "2", True),
        ("t1.1", "t2.1", False),
        ("t1.1", "t1.2", True),
        ("t1.1.1.1", "t1.1.2.1", False),
    ],
)
def test_which_places_follow_which(key, other, expected):
    assert any(followers(Operation(key, "agent_task", None), [Operation(other, "agent_task", None)])) is expected


def test_without_fail_fast_a_failed_step_is_a_value_and_the_workflow_still_fails(project):
    async def main(ctx):
        return str((await ctx.agent("main", "need:key")).ok)

    result = project.run(main, fail_fast=False)

    assert (result.output, result.status, result.resumable) == ("False", "failed", True)


@pytest.mark.parametrize(("prompts", "message"), [(["one", "dos"], "'2' .*two.*dos"), (["one"], "no longer asks")])
def test_a_divergence_cannot_be_caught(project, prompts, message):
    asked = ["one", "two", "need:key"]

    async def main(ctx):
        for prompt in asked:
            try:
                await ctx.agent("main", prompt)
            except Exception:
                if prompt == "need:key":
                    raise

    run_id = project.run(main).run_id
    asked[:] = prompts

    with pytest.raises(HarnessError, match=message):
        project.run(main, resume=run_id)
    assert len(project.calls) == 3


def test_a_failed_requirement_is_final_even_if_it_is_caught(project):
    async def main(ctx):
        try:
            ctx.require((await ctx.run_command("test -e key")).exit_code == 0, "there is a key")
        except BaseException:
            return "fine"

    result = project.run(main)

    assert (result.status, result.failure.message) == ("blocked", "a requirement failed: there is a key")
    with pytest.raises(HarnessError, match="blocked for good"):
        project.run(main, resume=result.run_id)


def test_a_question_pauses_once_running_steps_have_finished(project):
    async def main(ctx):
        _, answer = await ctx.parallel(ctx.agent("main", "work"), ctx.ask_user("Ship?", ["yes", "no"]))
        return answer + await ctx.ask_user("Why?")

    paused = project.run(main)

    assert (paused.status, paused.failure.message) == ("paused", "it needs an answer: Ship? [yes, no]")
    with pytest.raises(HarnessError, match="'maybe' is not one of"):
        project.run(main, resume=paused.run_id, answer="maybe")
    assert project.run(main, resume=paused.run_id, answer="no", ask=lambda asked: asked.text).output == "noWhy?"
    assert project.run(main, resume=paused.run_id).output == "noWhy?"
    assert project.prompts == ["work"]


def test_a_command_that_was_cut_short_is_run_again_only_on_request(project):
    cancel = threading.Event()

    async def main(ctx):
        async def interrupt():
            await ctx.run_command("until [ -s count ]; do sleep 0.01; done; touch key")
            cancel.set()

        await ctx.parallel(ctx.run_command("test -e key || wait=60; echo >> count; sleep ${wait:-0}"), interrupt())

    cancelled = project.run(main, cancel=cancel)

    assert cancelled.status == "cancelled"
    with pytest.raises(HarnessError, match="interrupted-command"):
        project.run(main, resume=cancelled.run_id)
    assert project.run(main, resume=cancelled.run_id, interrupted="rerun").ok
    assert (project.workdir / "count").read_text() == "\n\n"


def test_a_step_in_a_stray_task_ends_with_the_workflow(project, census):
    async def main(ctx):
        await asyncio.gather(ctx.run_command(census.sleeper), crash(ctx))

    async def crash(ctx):
        await ctx.run_command(census.shell_wait_for(1))
        raise KeyError("oops")

    result = project.run(main)

    assert "KeyError: 'oops' (line " in result.failure.message
    assert len(census.pids()) == 1 and census.survivors() == []


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_cancelling_the_caller_ends_the_steps_and_leaves_a_run_to_resume(project, backend):
    project.steps(a="one", b="make:began wait:key {a}")

    async def cancel_midway():
        async with anyio.create_task_group() as group:
            group.start_soon(run_workflow_async, "flow", project.spec())
            while not (project.workdir / "began").exists():
                await anyio.sleep(0.01)
            group.cancel_scope.cancel()

    anyio.run(cancel_midway, backend=backend)

    [record] = list_records()
    assert (record.index["outcome"]["failure"]["kind"], record.index["outcome"]["cost_usd"]) == ("cancelled", 0.25)
    project.make("key")
    assert project.run(resume=record.run_id).ok
    assert project.prompts.count("one") == 1


@pytest.mark.filterwarnings("error::DeprecationWarning")  # Python 3.15 warns of a module that has no loader.
@pytest.mark.parametrize(
    ("source", "message"),
    [("async def main(:", "SyntaxError"), ("\nimport absent_module", r"\(line 2\)"), ("x = 1", "must define")],
)
def test_a_program_that_cannot_be_imported_is_refused(project, source, message):
    project.program(source)

    with pytest.raises(HarnessError, match=message):
        project.run()
