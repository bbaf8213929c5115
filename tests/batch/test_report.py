import csv
import io
import json
import re
from urllib.parse import unquote

import pytest

from harness.batch.estimates import confidence_interval, pass_at
from harness.batch.report import batch_report
from harness.batch.running import run_batch
from tests.batch.support import contender, plan_of
from tests.support.agents import FINISH, message, say
from tests.support.cli import harness
from tests.support.ordinary_user import OrdinaryUser

MARKUP = "</dd></pre><img src=x id=injected><script>document.title='injected'</script>\x1b[2J"
FORMULA = "=1+1 <i id=injected>"
# Opens the report in a frame, selects the first attempt, and writes down what the browser then shows.
INSPECTOR = """<iframe src="report.html" width="1300" height="900"></iframe><output></output><script>
document.querySelector("iframe").onload = ({target}) => {
    const page = target.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const shown = selector => all(selector).filter(element => element.checkVisibility());
    const atFirst = shown("aside").length;
    page.querySelector("a.mark").click();
    document.querySelector("output").textContent = encodeURIComponent(JSON.stringify({
        atFirst, opened: shown("aside").map(aside => aside.innerText), injected: all("#injected, script, img").length,
        marks: shown(".mark").map(mark => mark.textContent).join(""), points: shown(".point").length,
    }));
};</script>"""


@pytest.fixture
def finished(stub, out, calls):
    """The first contender solves 3 of 4 attempts. The second crashes, and does not say what it spent."""
    solve = f"[ $call != 4 ] && cat > solved <<'END'\n{MARKUP}\nEND"
    good = contender(stub, calls.add, solve, say(message(MARKUP)), FINISH, name="good")
    run_batch(plan_of(good, contender(stub, "exit 1", name=FORMULA), tasks=2, attempts=2, check="ls solved"), out)
    return out


def test_pass_at_k_is_the_share_of_samples_of_k_with_a_pass():
    assert [pass_at(k, [(1, 4), (0, 2)]) for k in (1, 2, 3, 5)] == [0.125, 0.25, 0.75, None]


def test_the_interval_is_wilsons_and_attempts_that_agree_do_not_narrow_it():
    wilson = pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert confidence_interval([(1, 1)] * 8 + [(0, 1)] * 2) == wilson
    assert confidence_interval([(5, 5)] * 8 + [(0, 5)] * 2) == wilson
    assert confidence_interval([(4, 5)] * 2) == wilson


def test_the_figures_in_every_form(finished):
    good, crashing = (report := batch_report(finished)).contenders
    assert (good.pass_rate, good.pass_at, good.failures) == (0.75, {1: 0.75, 2: 1}, {"check": 1})
    assert (good.cost_usd, good.cost_per_solved_usd, good.tokens_in, good.tokens_out) == (1, 1 / 3, 400, 80)
    assert (crashing.cost_usd, crashing.tokens_in, crashing.failures) == (None, None, {"agent": 4})
    assert harness("report", finished, "--json").json == {"ok": True, **json.loads(json.dumps(report.to_dict()))}
    assert re.search(r"^cost +\$1\.00 +unknown$", harness("report", finished).stdout, re.MULTILINE)
    rows = csv.DictReader(io.StringIO(harness("report", finished, "--csv").stdout))
    assert [(row["name"], row["cost_usd"]) for row in rows] == [("good", "1.0"), (f"'{FORMULA}", "")]
    page = harness("report", finished, "--html").stdout
    assert page.count("<aside") == 8 and "&lt;script&gt;" in page and not re.search("<script|<img|<i |\x1b", page)


def test_a_long_run_keeps_its_two_ends_on_the_page(stub, out):
    talk = f"for n in $(seq 300); do {say(message('x' * 5000))}; done"
    run_batch(plan_of(contender(stub, say(message("First.")), talk, "seq 200000 > big", FINISH)), out)
    page = harness("report", out, "--html").stdout
    assert len(page) < 1_000_000
    assert all(text in page for text in ("First.", "more events are in the record", "Done.", "+1\n", "+200000\n"))


def test_a_folder_that_is_no_batchs_is_refused(tmp_path):
    assert "is not a batch's folder" in harness("report", tmp_path, "--json").refusal


@pytest.mark.real
def test_the_page_in_chromium(finished, tmp_path):
    user = OrdinaryUser(tmp_path)  # Chromium's sandbox refuses root.
    (user.workdir / "report.html").write_text(harness("report", finished, "--html").stdout)
    (user.workdir / "inspector.html").write_text(INSPECTOR)
    flags = ["--headless", "--disable-gpu", "--allow-file-access-from-files", "--dump-dom"]
    browser = user.run("chromium", *flags, (user.workdir / "inspector.html").as_uri())
    found = re.search("<output>(.+)</output>", browser.stdout)
    assert found, browser.stderr
    seen = json.loads(unquote(found[1]))
    [opened] = seen.pop("opened")
    assert seen == {"atFirst": 0, "injected": 0, "marks": "✓✓✗✗✓✗✗✗", "points": 1}
    as_text = MARKUP.replace("\x1b", "\\x1b")
    assert opened.count(as_text) == 2 and f"+{as_text}" in opened
