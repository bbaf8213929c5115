"""Which files may hold a credential, judged by name, by place and by content. No policy lets a tool reach them."""

from __future__ import annotations

import fnmatch
import os
import re
from contextlib import suppress
from pathlib import Path

from harness.builtin.credentials import sign_in_folder
from harness.contract.errors import HarnessError

_FOLDERS = (".git", ".hg", ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store")
_NAMES = """
    .env .env.* *.env .envrc .netrc .npmrc .pypirc .pgpass .git-credentials .vault-token .*_history
    id_rsa id_dsa id_ecdsa id_ed25519 *.pem *.key *.p12 *.pfx *.jks *.tfstate *.tfvars
    auth.json credentials.json .credentials.json credentials.toml secrets.json secrets.toml secrets.yaml secrets.yml
"""
_SECRET_NAME = re.compile("|".join(map(fnmatch.translate, [*_FOLDERS, *_NAMES.split()])), re.IGNORECASE)
_TEMPLATES = (".env.example", ".env.sample", ".env.template")

_KERNEL_MOUNTS = ("/proc", "/sys", "/dev")
_PLACES = ("/etc/shadow", "/etc/shadow-", "/run/secrets", "~/.config/gh", "~/.config/gcloud")

# A private key, or a stored OAuth sign-in such as our own. Code that only mentions one does not match.
_SECRET_CONTENT = re.compile(
    rb"""PRIVATE\ KEY(?:\ BLOCK)?-----(?:\s|\\n){1,100}(?:[A-Za-z0-9+/]{40}|Proc-Type:|Version:|Comment:)
       | "refresh_?[tT]oken":\ ?"[^"\s]{20}""",
    re.VERBOSE,
)
_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
# A shorter value, such as the "none" that a local server takes for a key, is also found in innocent files.
_SHORTEST_SECRET = 16


class SecretFiles:
    def __init__(self) -> None:
        self._devices = {os.stat(mount).st_dev for mount in _KERNEL_MOUNTS if os.path.ismount(mount)}
        self._places: set[tuple[int, int]] = set()
        places = list(map(os.path.expanduser, _PLACES))
        with suppress(HarnessError):  # A user with no home has no sign-in.
            places.append(str(sign_in_folder()))
        for place in places:
            with suppress(OSError):
                status = os.stat(place)
                self._places.add((status.st_dev, status.st_ino))
        values = (value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))
        self._values = [os.fsencode(value) for value in values if len(value) >= _SHORTEST_SECRET]

    def is_name(self, name: str) -> bool:
        return _SECRET_NAME.match(name) is not None and name not in _TEMPLATES

    def is_place(self, status: os.stat_result) -> bool:
        return status.st_dev in self._devices or (status.st_dev, status.st_ino) in self._places

    def enclose(self, folder: Path) -> bool:
        """Whether `folder` is one of the secret folders, or within one."""
        for each in (folder := folder.resolve(), *folder.parents):
            if each.name.lower() in _FOLDERS or ((status := each.stat()).st_dev, status.st_ino) in self._places:
                return True
        return False

    def is_in(self, data: bytes) -> bool:
        return _SECRET_CONTENT.search(data) is not None or any(value in data for value in self._values)
