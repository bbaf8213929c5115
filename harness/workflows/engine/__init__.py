"""What workflows and skills share: a journal of operations, which is replayed to resume.

A program is run from its top each time. It names each operation by a key that is the same in every execution,
so operations may overlap and finish in any order. One that has finished gives its recorded result at once.

    with RunJournal.open(path, kind="workflow") as journal:
        journal.bind(digest_of_source(folder, is_source))
        journal.request("tests", "run_command", {"command": "make test"})
        tests = run_command(journal, "tests", "make test", cwd=workdir)
        journal.require("the tests pass", passed=tests.exit_code == 0)
        journal.end("completed")

`history` owns the stored format, `journal` the rules for adding to it, `rejections` the names of their refusals.
`commands`, `questions` and `agent_tasks` are the three operations.
"""
