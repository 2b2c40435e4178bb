"""Brings an output file in line with its last commit, after a crash or after something else rotated it."""

import os

from lyftctl.connectors.files.writing import copies, output_file, signs
from lyftctl.connectors.files.writing.copies import DEPARTED, MOST_DEPARTED, OLD_FOLDER
from lyftctl.connectors.files.writing.output_file import GONE, FileMark
from lyftctl.connectors.files.writing.signer import OutputSigner
from lyftctl.model.errors import JobBlocked
from lyftctl.model.ledger import ROTATED_AWAY, VANISHED
from lyftctl.model.text import plural
from lyftctl.sdk.progress import DEPLOYMENT, Commit
from lyftctl.sdk.site import JobContext
from lyftctl.sdk.system.disk import identity, opened, sync_folder


class FileRecovery:
    """It cuts nothing but the one write that the sign tells of. In any doubt it leaves the bytes alone."""

    def __init__(self, context: JobContext, step: str, name: str, signer: OutputSigner) -> None:
        self._context, self._step, self._name, self._signer = context, step, name, signer
        self._path = context.base / name
        self.watch = copies.CopyWatch(self._path)
        self._departed = copies.departed(context, name)
        self._old_folder = copies.old_folder(context, name)

    def file_to_write(self, saved: FileMark | None, commit: Commit) -> FileMark:
        """The mark of the file to go on in: the saved one, cut back to its last commit, or else a new one.

        The commit gets the counts of the events that have left with an earlier file.
        """
        if not self._path.parent.exists():  # it is not made here, since it may be a volume that is to return
            raise JobBlocked(
                f"the folder of the output {self._name} is gone; put it back, "
                "or run `lyftctl apply` to make it again"
            )
        if self._signer.shared:
            signs.share(self._context, self._name)
        else:
            signs.refuse_if_claimed(self._context, self._name, made=saved is not None)
        return (self._recover(saved, commit) if saved else None) or self._begin(saved)

    def note_move(self, descriptor: int) -> None:
        """Save which folder the file was moved to. Only its descriptor tells of logrotate's `olddir`."""
        folder = copies.moved_to(descriptor, self._path)
        if folder not in (None, self._old_folder) and not self._path.is_symlink():
            self._context.checkpoints.commit(Commit({(DEPLOYMENT, OLD_FOLDER + self._name): folder}))
            self._old_folder = folder

    def wait_for_copy(self, mark: FileMark) -> None:
        """Raises while logrotate is copying the file, since what changes now may be lost or repeated."""
        copy = self.watch.copy_under_way(mark)
        if copy and identity(copy) != mark.identity:
            raise JobBlocked(f"waiting while {self._name} is copied to {copy.name}")

    def _recover(self, mark: FileMark, commit: Commit) -> FileMark | None:
        """Cut back uncommitted work. Returns the mark if the file is still the one to write to."""
        found = output_file.locate(self._path, mark)
        if found and mark.may_hold_more and found.stat().st_size > mark.length:
            self.wait_for_copy(mark)
            if not self._signer.signed:
                output_file.cut_half_line(self._path, mark)
            elif (pending := self._signer.pending()) and pending.explains(found, mark):
                output_file.cut_back(found, mark)
        elif mark.may_hold_more and not mark.events:
            self._cut_first_commit(mark)
        if output_file.is_live(self._path, mark):
            return mark
        if found and found != self._path and mark.may_hold_more and copies.is_being_compressed(found):
            raise JobBlocked(f"waiting until {found.name} is compressed, to check what it holds")
        self._let_go(mark, commit)
        return FileMark(mark.identity) if found == self._path and not self._signer.shared else None

    def _cut_first_commit(self, mark: FileMark) -> None:
        """Cut a first write that was never committed out of a copy of the file.

        An earlier file may have begun with the same line, so copies of those are left out.
        """
        begun = self._signer.signed and self._signer.signed.mark
        if begun and begun.first_line and (begun.identity, begun.events) == (mark.identity, 0):
            earlier = {(it.length, it.digest) for it in self._departed}
            alike = copies.Candidates(self._path, self._old_folder).like(begun)
            later = [it for it in alike if output_file.hash_of(it) not in earlier]
            copies.cut_back(later, begun, self._signer.pending())

    def _let_go(self, mark: FileMark, commit: Commit) -> None:
        """Account for the events of a file that was rotated, emptied or deleted."""
        fate = copies.trace(self._path, self._old_folder, mark)
        if mark.may_hold_more:
            copies.cut_back(fate.copies, mark, self._signer.pending())
        commit.counts[self._step, ROTATED_AWAY] += mark.events - fate.lost
        commit.counts.update({(self._step, VANISHED): fate.lost, (DEPLOYMENT, GONE + self._name): fate.lost})
        self._signer.gone += fate.lost
        if fate.lost:
            lost = plural(fate.lost, "event")
            self._context.log(
                "error",
                f"{self._name} was removed or emptied, and no copy has {lost} of it; "
                "if other programs take its files away as a rule, give the output `consumed: true`",
            )
        elif mark.events:
            self._context.log("info", f"{self._name} was rotated")
            if not self._signer.shared:
                self._departed = [*self._departed, mark][-MOST_DEPARTED:]
                commit.marks[DEPLOYMENT, DEPARTED + self._name] = self._departed

    def _begin(self, last: FileMark | None) -> FileMark:
        if not self._signer.shared:
            return signs.claim(self._context, self._name, self._signer.standing(last))
        with opened(self._path, os.O_WRONLY | os.O_CREAT) as descriptor:
            made, size = identity(descriptor), os.fstat(descriptor).st_size
        sync_folder(self._path.parent)
        assert made is not None
        return FileMark(made, length=size, shared_from=size)
