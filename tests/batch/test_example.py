from pathlib import Path

import pytest

from tests.batch.support import kept, results
from tests.support.cli import finish, harness, started

EXAMPLE = Path(__file__).parents[2] / "examples" / "eval"


@pytest.mark.real
@pytest.mark.timeout(600)
def test_the_example_rehearses_on_real_clis_and_its_tokens_equal_the_ledger(out):
    rehearsal = ["--rehearse", "--script", EXAMPLE / "script.json", "--max-cost-usd", 5]
    with started("batch", EXAMPLE / "plan.yaml", "--out", out, "--jobs", 2, *rehearsal) as batch:
        done = finish(batch, timeout=500)
    assert done.status == 0, done.stderr
    report, lines = harness("report", out, "--json").json, results(out)
    assert (report["rehearsal"], len({line["harness"] for line in lines})) == (True, 3)
    for figures in report["contenders"]:
        ledgers = [line["ledger"] for line in lines if line["contender"] == figures["name"]]
        assert (figures["scored"], figures["pass_rate"], figures["failures"]) == (4, 0.5, {"check": 2})
        for tokens in ("tokens_in", "tokens_out"):
            assert figures[tokens] == sum(ledger[tokens] for ledger in ledgers) > 0
    assert report["spent_usd"] == pytest.approx(sum(figures["cost_usd"] for figures in report["contenders"]))
    assert all(('+echo "Hello, $1!"' in kept(out, line, "diff.patch")) == line["passed"] for line in lines)
