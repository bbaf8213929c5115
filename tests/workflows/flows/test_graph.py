from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Agent, HarnessError
from harness.process.live_runs import cancel_run, live_runs
from harness.records.reading import list_records
from harness.workflows.flows.options import step_spec
from tests.support.processes import wait_until

HOSTILE = "a  'b' \"c\" $(touch pwned) `touch pwned`; touch pwned * {first} \\n"


def statuses(result):
    return {step.name: step.status for step in result.steps}


def test_ready_steps_run_together_and_feed_the_next(project):
    project.steps(join="{left}+{right}", left="make:l wait:r {input}", right="make:r wait:l")

    result = project.run(input="{right}")

    assert result.output == "<<make:l wait:r {right}>+<make:r wait:l>>"
    assert (result.status, result.cost_usd, result.tokens_in, result.partial) == ("completed", 0.75, 300, False)
    [record] = list_records()
    assert (record.kind, record.run_id, record.index["outcome"]["cost_usd"]) == ("workflow", result.run_id, 0.75)
    assert {each.run_id for each in list_records(record.folder / "steps")} == {s.run.run_id for s in result.steps}


def test_no_more_steps_run_at_once_than_the_concurrency(project):
    project.steps(**{name: {"run": "true"} for name in "abcde"})
    running, most = set(), []

    def count(step):
        running.add(step.key) if step.status == "running" else running.remove(step.key)
        most.append(len(running))

    assert project.run(concurrency=2, on_step=count).ok
    assert max(most) == 2


def test_steps_that_lease_the_workdir_take_turns(project):
    project.steps(lead="look", review={"prompt": "look", "agent": "reviewer"}, listing={"run": "ls"})

    lead, review, listing = (step.output for step in project.run(instructions_via="file").steps)

    assert "Lead." in lead and "Review." not in lead
    assert "Review." in review and "Lead." not in review
    assert "CLAUDE.md" not in listing


@pytest.mark.parametrize(
    ("step", "output"),
    [
        ({"run": "printf '[%s]' {input}"}, f"[{HOSTILE}]"),
        ({"run": "printf '[%s]' \"it's {input}\""}, f"[it's {HOSTILE}]"),
        ({"run": "# it's {nothing}\nprintf '[%s]' \"$(printf %s {input})\""}, f"[{HOSTILE}]"),
        ({"run": "x=1; awk '{print}'; echo ${x}", "prompt": "{input}"}, f"{HOSTILE}\n1"),
    ],
)
def test_a_value_in_a_command_stays_text(project, step, output):
    project.steps(first=step)

    assert project.run(input=HOSTILE).output == output
    assert not (project.workdir / "pwned").exists()


def test_a_failure_stops_the_rest_and_a_resume_does_only_what_is_left(project):
    project.steps(done="one", bad={"prompt": "wait:began need:key", "depends_on": "done"}, slow="make:began wait:key")

    failed = project.run()

    assert statuses(failed) == {"done": "ok", "bad": "failed", "slow": "stopped"}
    assert failed.failure.message.startswith("step bad: ") and failed.resumable
    project.make("key")
    resumed = project.run(resume=failed.run_id[:8])
    assert resumed.ok and [step.replayed for step in resumed.steps] == [True, False, False]
    assert project.prompts.count("one") == 1
    assert resumed.cost_usd == 1.0
    assert [(record.state, record.index["outcome"]["ok"]) for record in list_records()] == [("finished", True)]


def test_without_fail_fast_only_what_needs_a_failed_step_is_skipped(project):
    project.steps(check={"run": "test -e key"}, after="{check} go", other="fine")

    failed = project.run(fail_fast=False)

    assert statuses(failed) == {"check": "failed", "after": "skipped", "other": "ok"}
    assert failed.failure.message == "step check: the command exited with 1"
    project.make("key")
    assert project.run(resume=failed.run_id).ok
    assert project.prompts == ["fine", " go"]


def test_a_step_has_its_own_options_and_its_data_is_json_in_the_next(project):
    project.write({"../agent.yaml": "model: claude-haiku-4-5"})
    options = {"effort": "low", "permissions": {"access": "read"}}
    project.steps(a={"prompt": "x", "agent": "reviewer", "output_schema": {"type": "object"}, "run": options}, b="{a}")

    result = project.run()

    assert (result.steps[0].data, result.output) == ({"n": 1}, '<{"n": 1}>')
    first, second = (set(call["argv"]) for call in project.calls)
    assert {"claude-haiku-4-5", "low", "--tools=Read,Glob,Grep"} <= first
    assert not {"low", "--tools=Read,Glob,Grep"} & second


@pytest.mark.parametrize(
    ("last", "given", "message"),
    [
        ({"prompt": "{input}"}, {}, "step last: {input}: has no value"),
        ({"run": {"harness": "cdex"}}, {}, "step last: .*cdex"),
        ({"output_schema": {"type": "thing"}}, {}, "step last: output_schema"),
        ({"run": {"harness": "codex", "model": "homemade"}}, {"max_cost_usd": 1}, "no price is known for homemade"),
        ({}, {"concurrency": 0}, "concurrency: must be more than zero"),
        ({}, {"native": True}, "only a script"),
        ({}, {"input": "x", "args": [1]}, "not both"),
        ({}, {"answer": "yes"}, "only for a resume"),
    ],
)
def test_what_cannot_run_is_refused_before_the_first_step(project, last, given, message):
    project.steps(first="x", last={"prompt": "y", "depends_on": "first"} | last)

    with pytest.raises(HarnessError, match=message):
        project.run(**given)

    assert project.calls == [] and list_records() == []


def test_a_changed_workflow_is_named_and_a_finished_step_may_not_change(project):
    project.write({"flow/a.md": "one", "flow/b.md": "need:key {a}"})
    run_id = project.run().run_id

    project.write({"flow/a.md": "uno"})
    with pytest.raises(HarnessError, match=r"changed since this run began: workflows/flow/a\.md\."):
        project.run(resume=run_id)
    with pytest.raises(HarnessError, match=r"diverged: 'a' .*one.*uno"):
        project.run(resume=run_id, accept_new_digest=True)
    with pytest.raises(HarnessError, match="input was None, and is now 'other'"):
        project.run(input="other", resume=run_id)

    project.write({"flow/a.md": "one", "flow/b.md": "mended {a}"})
    assert project.run(resume=run_id, accept_new_digest=True).output == "<mended <one>>"
    assert project.prompts.count("one") == 1


def test_the_cap_covers_all_steps_and_is_kept_on_a_resume(project):
    project.steps(a="a", b="{a}", c="{b}")

    capped = project.run(max_cost_usd=0.5)
    again = project.run(resume=capped.run_id)

    assert (capped.failure.kind, again.failure.kind, len(project.calls)) == ("budget", "budget", 2)
    raised = project.run(resume=capped.run_id, max_cost_usd=1)
    assert (raised.ok, raised.cost_usd, len(project.calls)) == (True, 0.75, 3)


def test_parallel_steps_that_are_each_under_the_cap_are_stopped_together(project):
    project.steps(a="spend wait:never", b="spend wait:never")

    result = project.run(max_cost_usd=5)

    assert (result.failure.kind, result.cost_usd, result.partial) == ("budget", 6, True)
    assert statuses(result) == {"a": "stopped", "b": "stopped"}


def test_no_step_follows_one_of_unknown_cost_under_a_cap(project, stub):
    project.steps(a="a", b="{a}")
    silent = stub.executable("""echo '{"type": "result", "subtype": "success", "result": "x"}'""")

    result = project.run(executable=silent, max_cost_usd=5)

    assert result.failure.message == "max_cost_usd cannot be held: the cost of step a is unknown"
    assert (result.cost_usd, result.partial) == (None, True)


def test_a_step_that_is_killed_from_outside_fails_the_workflow(project):
    project.steps(a="make:began wait:never", b="{a}")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.run, fail_fast=False)
        wait_until((project.workdir / "began").exists)
        (live,) = wait_until(lambda: [run for run in live_runs().values() if run.workdir == str(project.workdir)])
        cancel_run(live.id)

    assert (running.result().status, statuses(running.result())) == ("failed", {"a": "failed", "b": "skipped"})


def test_a_step_on_another_harness_drops_the_main_agents_model(project):
    main = Agent(instructions="Lead.", model="claude-haiku-4-5")

    models = [step_spec(project.spec(), main, "main", "Go.", given).agent.model for given in ({}, {"harness": "codex"})]

    assert models == ["claude-haiku-4-5", None]
