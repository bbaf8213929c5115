"""What the `real` tests need of a machine: the sum of the files in needs/, one for each feature.

packages = ["ray>=2.40"]                        # From PyPI, into the checkout's virtualenv.

[programs]                                      # On the tests' PATH. The machine's own is used if it will do.
tmux = { debian = "tmux" }                      # `.ci/run` installs these; anyone else is told to.
go = { oldest = "1.24", conda = "go", version_args = ["version"] }
redis-server = { conda = "redis-server", real_only = true }     # Fetched while the other tests run.

[virtualenvs]                                   # In $HARNESS_TEST_CACHE/virtualenvs/NAME.
sdk = ["claude-agent-sdk==0.2.1"]

[folders]                                       # $HARNESS_TEST_CACHE/folders/NAME, which a script in needs/ fills.
samples = { script = "make_samples.py", virtualenv = "sdk" }
"""

import os
import re
import shutil
import subprocess
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path(__file__).with_name("needs")
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass(frozen=True)
class Program:
    name: str
    debian: str | None = None
    conda: str | None = None
    oldest: str | None = None
    version_args: tuple[str, ...] = ("--version",)
    real_only: bool = False

    def on_this_machine(self):
        """Its path, if it is there and new enough."""
        found = shutil.which(self.name, path=f"{os.environ.get('PATH', '')}:{SYSTEM_PATH}")
        if found is None or self.oldest is None:
            return found
        bare = {"PATH": SYSTEM_PATH}  # As in the tests, where a version manager's shim may not work.
        answer = subprocess.run([found, *self.version_args], env=bare, capture_output=True, text=True, timeout=60)
        return found if answer.returncode == 0 and _version(answer.stdout) >= _version(self.oldest) else None


@dataclass(frozen=True)
class Folder:
    name: str
    script: Path
    virtualenv: str


@dataclass
class Needs:
    programs: list[Program] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    virtualenvs: dict[str, list[str]] = field(default_factory=dict)
    folders: list[Folder] = field(default_factory=list)


def read_needs(folder=FOLDER):
    needs = Needs()
    for file in sorted(folder.glob("*.toml")):
        declared = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        needs.programs += [Program(name, **source) for name, source in declared.pop("programs", {}).items()]
        needs.packages += declared.pop("packages", [])
        for name, packages in declared.pop("virtualenvs", {}).items():
            needs.virtualenvs.setdefault(name, []).extend(packages)
        for name, source in declared.pop("folders", {}).items():
            needs.folders.append(Folder(name, **source | {"script": folder / source["script"]}))
        if declared:
            raise SystemExit(f"{file}: {', '.join(declared)} is none of packages, programs, virtualenvs and folders")
    return needs


def _version(text):
    found = re.search(r"\d+(\.\d+)*", text)
    return [int(number) for number in found[0].split(".")] if found else []
