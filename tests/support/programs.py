"""A PATH with nothing on it but shell scripts that a test writes."""

import os


class Programs:
    def __init__(self, folder, monkeypatch):
        folder.mkdir()
        self.folder = folder
        monkeypatch.setenv("PATH", str(folder))

    def add(self, name, *commands):
        path = self.folder / name
        path.write_text("\n".join(["#!/bin/sh", f"PATH={os.defpath}", *commands, ""]))
        path.chmod(0o755)
        return path
