"""The stored form of a case, which fixtures/README.md describes."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from harness import Spend
from harness.process.folders import scratch_folder
from harness.scripted_model import LedgerEntry

FIXTURES = Path(__file__).parents[2] / "fixtures"
FORMAT_VERSION = 1
RECORDED, WRITTEN = "recorded", "written from documentation"
FILE_ROOTS = ("home", "scratch", "workdir")
DATABASE_SUFFIX = ".sql"


def placeholders(*, home, workdir, run_id):
    """What each placeholder stands for in one run. A value comes before any that it contains."""
    return {
        "{{home}}": str(home),
        "{{scratch}}": str(scratch_folder(run_id)),
        "{{workdir}}": str(workdir),
        "{{workdir-slug}}": re.sub(r"[^A-Za-z0-9]", "-", str(workdir)),
        "{{run-id}}": run_id,
        "{{run-id-digits}}": run_id.replace("-", ""),
    }


@dataclass(frozen=True)
class Case:
    folder: Path

    @property
    def name(self):
        return str(self.folder.relative_to(FIXTURES))

    @property
    def harness(self):
        return self.folder.parent.parent.name

    @property
    def description(self):
        found = json.loads(self.read("case.json"))
        if found["version"] != FORMAT_VERSION:
            raise ValueError(f"{self.name} has version {found['version']}, and only {FORMAT_VERSION} can be read")
        return found

    @property
    def ledger(self):
        entries = json.loads(self.read("ledger.json") or "[]")
        return [LedgerEntry(entry["model"], Spend(**entry["spend"]), entry["side_call"]) for entry in entries]

    @property
    def contents(self):
        """The streams and the CLI's own files, by their names in the case."""
        files = (file for root in FILE_ROOTS for file in sorted((self.folder / root).rglob("*")) if file.is_file())
        names = ["stdout", "stderr", *(str(file.relative_to(self.folder)) for file in files)]
        return {name: self.read(name) for name in names}

    def read(self, name):
        file = self.folder / name
        return file.read_bytes().decode() if file.exists() else ""


def all_cases():
    return [Case(folder) for folder in sorted(FIXTURES.glob("*/*/*/"))]
