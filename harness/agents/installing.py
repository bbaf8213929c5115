"""Writing generated files into a project. A receipt there tells them from the user's, which are never touched."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.agents.files import File, is_inner_path, naming_faults, write_files
from harness.contract.checks import check_value, check_version, invalid, naming
from harness.documents.reading import read_document
from harness.process.launch import check_folder

VERSION = 1
RECEIPTS = ".harness/installed"


def install_files(target: Path, files: Mapping[str, File], owner: str) -> None:
    """Everything is checked before anything is written."""
    check_folder("target", target)
    receipt_name = f"{RECEIPTS}/{owner}.json"
    receipt = _read_receipt(_inside(target, receipt_name))
    wanted = {name: _digest(file.content) for name, file in files.items()}
    found = {name: _digest_at(_inside(target, name)) for name in (*wanted, *receipt)}
    ours = {name for name, digest in found.items() if digest is None or digest == receipt.get(name)}
    for name in wanted:
        if name not in ours and found[name] != wanted[name]:
            why = "has been edited since it was installed" if name in receipt else "was not installed from this agent"
            invalid(str(target / name), f"{why}, so nothing was written. Move it away, and install again.")
    claimed = {name: wanted[name] for name in wanted if name in ours or name in receipt}
    write_files(target, {name: files[name] for name in claimed})
    for name in ours - wanted.keys():
        _remove(target, name)
    text = json.dumps({"version": VERSION, "files": claimed}, indent=2)
    write_files(target, {receipt_name: File(f"{text}\n".encode())})


def _inside(target: Path, name: str) -> Path:
    path = target / name
    if not is_inner_path(name) or not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(target)):
        invalid(str(path), f"leads out of {target}")
    for folder in Path(name).parents:
        if os.path.lexists(target / folder) and not os.path.isdir(target / folder):
            invalid(str(target / folder), "is not a folder")
    return path


def _read_receipt(path: Path) -> Mapping[str, str]:
    if not os.path.lexists(path):
        return {}
    data = read_document(path)
    with naming(path):
        check_value("receipt", data, Mapping[str, Any])
        check_version("receipt", data.get("version"), VERSION)
        check_value("files", data.get("files"), Mapping[str, str])
    return dict(data["files"])


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _digest_at(path: Path) -> str | None:
    """None if nothing is there. What is not a regular file matches no digest."""
    if not os.path.lexists(path):
        return None
    with naming_faults(path):
        return _digest(path.read_bytes()) if path.is_file() and not path.is_symlink() else "not a file"


def _remove(target: Path, name: str) -> None:
    """Remove a file, and the folders that this leaves empty."""
    with naming_faults(target / name):
        (target / name).unlink(missing_ok=True)
    with suppress(OSError):
        for folder in Path(name).parents[:-1]:
            (target / folder).rmdir()
