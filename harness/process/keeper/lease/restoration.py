"""Restoring leased files.

What to do is decided from what is in the workdir now, so an attempt that was cut short can simply be made
again. One rule guards the user's work: a file's bytes are replaced only if something of ours is in them.
"""

import os
from codecs import BOM_UTF8

from .block import Block
from .files import File, Slot, read_bytes, save_private, slot_at, sync_folder
from .note import Backups, Note, discard_note, sync_ancestors
from .repository import show_to_git
from .state import NoteFolder, Restoration, make_private_folder


class LeasedFile:
    """One entry of a note, on its way back."""

    def __init__(self, folder: NoteFolder, note: Note, index: int, workdir: str) -> None:
        self.entry = note.entries[index]
        self.path = os.path.join(workdir, self.entry.name)
        self._block = Block(note.mark, self.entry.text)
        self._backups = Backups.of(folder, index)
        self._original = read_bytes(self._backups.original) if self.entry.metadata else b""
        self._kept = os.path.join(folder.kept, f"{index}-{os.path.basename(self.entry.name)}")

    def restore(self, slot: Slot | None) -> str | None:
        """Returns a message if there are now two versions."""
        if slot is None:
            return self._leave("was deleted")
        slot.unstage()
        conflict = self._take_out_block(slot)
        sync_folder(slot.folder)
        return conflict or self._report_edit_set_aside()

    def keep_original(self) -> str:
        """Save the original outside the workdir, and say where it is."""
        if self.entry.link_target is not None:
            return f"it was a symlink to {self.entry.link_target}"
        return f"the original is kept at {self._keep('original', self._original)}"

    def _take_out_block(self, slot: Slot) -> str | None:
        """Keep the agent's edits where they can be told from our block. Returns a message if the file is left."""
        if self._is_same_link(slot):
            return None
        current = slot.read()
        if current is None:
            return self._leave("was replaced" if slot.stat() else "was deleted")
        if self._is_original(current):
            self._restore_metadata(slot, current)
            return None
        if os.path.exists(self._backups.merged) and read_bytes(self._backups.merged) == current.content:
            return None
        rest = self._block.remove_from(current.content)
        if rest is None and not self._block.has_trace_in(current.content, self._original):
            return self._leave("was rewritten")
        if rest is not None and self._is_unedited(rest):
            self._put_back(slot)
        elif rest is not None and self._can_merge(rest):
            save_private(self._backups.merged, rest)  # Or a second attempt would take it for a rewrite.
            slot.stage(rest, current.metadata)
            slot.commit()
        else:
            self._keep("edited", current.content if rest is None else rest)
            self._put_back(slot)
        return None

    def _is_same_link(self, slot: Slot) -> bool:
        """Whether the very symlink or hard link that was leased is in its place."""
        if self.entry.link_target is not None:
            return slot.link_target() == self.entry.link_target
        found = slot.stat()
        if found is None or not os.path.exists(self._backups.hard_link):
            return False
        return os.path.samestat(found, os.stat(self._backups.hard_link))

    def _is_original(self, current: File) -> bool:
        was_file = self.entry.metadata is not None and self.entry.link_target is None
        return was_file and current.content == self._original

    def _restore_metadata(self, slot: Slot, current: File) -> None:
        """The bytes are back, but `git checkout`, for one, brings back neither the mode nor the time."""
        was, now = self.entry.metadata, current.metadata
        if was and (was.mode, was.mtime_ns) != (now.mode, now.mtime_ns):
            self._put_back(slot)

    def _is_unedited(self, rest: bytes) -> bool:
        return rest == self._original if self.entry.metadata else not rest.removeprefix(BOM_UTF8).strip()

    def _can_merge(self, rest: bytes) -> bool:
        """An edit to a symlink's stand-in has nowhere to go: the target is never written."""
        return self.entry.link_target is None and not self._block.has_marker_in(rest, self._original)

    def _put_back(self, slot: Slot) -> None:
        metadata = self.entry.metadata
        if metadata is None:
            slot.remove()
            return
        if self.entry.link_target is not None:
            slot.stage_symlink(self.entry.link_target, metadata)
        elif not (os.path.exists(self._backups.hard_link) and slot.stage_hard_link(self._backups.hard_link)):
            slot.stage(self._original, metadata)
        slot.commit()

    def _leave(self, what_happened: str) -> str | None:
        if self.entry.metadata is None:
            return None
        return f"{self.path} {what_happened} while it was leased, and is left so; {self.keep_original()}"

    def _report_edit_set_aside(self) -> str | None:
        edited = f"{self._kept}.edited"
        if not os.path.exists(edited):
            return None
        now = "the original is back in place" if self.entry.metadata else "it is removed again"
        return (
            f"{self.path} was edited while it was leased, in a way that cannot be merged: "
            f"{now}, and the edited version is kept at {edited}"
        )

    def _keep(self, version: str, content: bytes) -> str:
        path = f"{self._kept}.{version}"
        make_private_folder(os.path.dirname(path))
        save_private(path, content)
        sync_ancestors(os.path.dirname(path))
        return path


def restore_all(folder: NoteFolder, note: Note, root: int, workdir: str) -> Restoration:
    """Restore every file and end the lease. After an OSError the note stays, for another attempt."""
    outcome = Restoration(workdir, [], [])
    errors = []
    for index in range(len(note.entries)):
        try:
            leased = LeasedFile(folder, note, index, workdir)
            with slot_at(root, leased.entry.name, folder.token) as slot:
                conflict = leased.restore(slot)
            about_git = show_to_git(folder, note, index, workdir)
        except OSError as error:
            errors.append(error)  # The other files may fare better.
            continue
        if conflict:
            outcome.conflicts.append(conflict)
        else:
            outcome.restored.append(leased.path)
        outcome.conflicts.extend(about_git)
    if errors:
        raise errors[0]
    for name in reversed(note.new_folders):
        with slot_at(root, name, folder.token) as slot:
            if slot:
                slot.remove_empty_folder()
    discard_note(folder)
    return outcome


def unfinished(folder: NoteFolder, workdir: str, error: OSError) -> str:
    return (
        f"could not finish restoring the instruction files in {workdir} ({error}): the originals are safe "
        f"in {folder.path}, and `harness recover` will finish the job"
    )
