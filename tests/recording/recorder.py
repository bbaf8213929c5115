"""Plays the cases on real CLIs and saves them. It is started by `python -m tests.recording`, which isolates it."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from harness import get_adapter
from harness.contract.data import plain
from harness.process.folders import data_folder, temporary_folder
from harness.rehearsal import Say
from harness.rehearsal.staging import _HARMLESS_VARIABLES
from harness.verification.scenarios.answers import ANSWER, WRITE, begin_writing
from harness.verification.scenarios.endings import REFUSED_KEY, STUBBORN_FILES, cancel_in_mid_tool
from harness.verification.scenarios.expectations import expect_failure, expect_success
from harness.verification.scenarios.trial import HOUSE_RULE, PROMPT, Trial, WithoutShell, perform
from tests.recording.cases import DATABASE_SUFFIX, FILE_ROOTS, FIXTURES, FORMAT_VERSION, RECORDED, placeholders
from tests.recording.eliding import ELIDED, Elider
from tests.recording.watching import ReadWatcher

_SPEC_FIELDS = ("prompt", "model", "permission_policy", "trust_workdir", "extra_args")
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin")


def write(trial):
    spec, step = begin_writing(trial)
    take = trial.play(spec, [step, Say(ANSWER)])
    expect_success(trial, take)
    return take


def auth(trial):
    take = trial.play(trial.begin(), [REFUSED_KEY])
    expect_failure(trial, take, "auth")
    return take


def killed(trial):
    take = cancel_in_mid_tool(trial, trial.begin(STUBBORN_FILES))
    expect_failure(trial, take, "cancelled")
    return take


def record(adapter, play, watcher):
    """The files of one case, by name. Exits if the run was not as it should be: a wrong fixture is worse than none."""

    def perform_watched(spec):
        with watcher.watching():
            return perform(spec)

    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(adapter, Path(folder), perform_watched)
        take = play(trial)
    if trial.problems:
        raise SystemExit(f"{adapter.name} was not recorded. In `{play.__name__}`: {'; '.join(trial.problems)}")
    places = placeholders(home=take.spec.env["HOME"], workdir=take.spec.workdir, run_id=take.result.run_id)
    files = _contents(adapter, take, watcher, places)
    files["case.json"] = _to_json(_description(take, is_elided=any(ELIDED in text for text in files.values())))
    files["ledger.json"] = _to_json(take.ledger) if take.ledger else ""
    return {_anonymous(name, places): _anonymous(text, places) for name, text in files.items()}


def _contents(adapter, take, watcher, places):
    ours = filter(None, [PROMPT, ANSWER, HOUSE_RULE, REFUSED_KEY.message, take.result.text])
    elider = Elider(sent=[request.text for request in take.requests], ours=[*ours, *_scripted_text(adapter)])
    files = {"stdout": elider.text(take.result.stdout), "stderr": elider.stderr(take.result.stderr)}
    for path, text in watcher.texts(elider.text).items():
        for root in FILE_ROOTS:
            if path.is_relative_to(folder := places["{{" + root + "}}"]):
                files[f"{root}/{path.relative_to(folder)}"] = (
                    text if path.suffix == DATABASE_SUFFIX else elider.text(text)
                )
    return files


def _scripted_text(adapter):
    step = None if isinstance(adapter, WithoutShell) else adapter.shell_step(WRITE)
    return [step.text] if isinstance(step, Say) else []


def _description(take, *, is_elided):
    result, spec = take.result, take.spec
    env = {name: value for name, value in spec.env.items() if name not in (*_HARMLESS_VARIABLES, "HOME", "TMPDIR")}
    expected = {name: getattr(result, name) for name in ("text", "session_id", "tokens_in", "tokens_out")}
    return {
        "version": FORMAT_VERSION,
        "source": RECORDED,
        **({"note": f"The vendor's prose and other long text are replaced by {ELIDED}."} if is_elided else {}),
        "spec": {**{name: getattr(spec, name) for name in _SPEC_FIELDS}, "env": env},
        "ending": result.termination if result.termination in ("cancelled", "timed-out") else max(result.exit_code, 0),
        "expect": {"failure": result.failure and result.failure.kind, **expected},
    }


def _anonymous(text, places):
    for placeholder, value in places.items():
        text = text.replace(value, placeholder)
    for folder in _folders_of_this_machine():
        text = text.replace(folder, "{{elsewhere}}")
    return text


def _folders_of_this_machine():
    """Where temporary files, the CLIs and their runtimes are, the longest first."""
    installations = (Path(folder).resolve().parent for folder in os.get_exec_path() if os.path.isabs(folder))
    folders = map(str, {temporary_folder(), data_folder(), Path(sys.prefix), Path(sys.base_prefix), *installations})
    own = (folder for folder in folders if folder != "/" and not folder.startswith(_SYSTEM_FOLDERS))
    return sorted(own, key=len, reverse=True)


def _to_json(value):
    return json.dumps(plain(value), indent=2) + "\n"


def _save(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in files.items():
        if text or "/" in name:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())


def main(names):
    watcher = ReadWatcher(temporary_folder())
    for adapter in map(get_adapter, names):
        cases = {play.__name__: record(adapter, play, watcher) for play in (write, auth, killed)}
        for name, files in cases.items():
            folder = FIXTURES / adapter.name / (adapter.version or "unversioned") / name
            _save(folder, files)
            print(f"{folder.relative_to(FIXTURES.parent)}: {sum(map(len, files.values()))} characters", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
