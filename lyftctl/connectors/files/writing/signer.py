"""Keeps an output file's sign up to date while a job writes to the file."""

import time

from lyftctl.connectors.files.writing import signs
from lyftctl.connectors.files.writing.output_file import FileMark
from lyftctl.connectors.files.writing.pending_write import PendingWrite
from lyftctl.connectors.files.writing.signs import Standing
from lyftctl.model.errors import JobBlocked, describe
from lyftctl.sdk.run_store import Owner
from lyftctl.sdk.signs import OlderState
from lyftctl.sdk.site import JobContext


class OutputSigner:
    """Holds the totals that the sign repeats. A shared file has totals, but no sign."""

    def __init__(self, context: JobContext, name: str, known: Standing, shared: bool) -> None:
        """Raises unless the file is this state's, and the state knows of every commit to it."""
        self._context, self._name, self.shared = context, name, shared
        self._sign = signs.sign_of(context.base / name)
        self.events, self.gone, self.tally = known.events, known.gone, known.tally
        self._unsynced_since: float | None = None
        self.signed = None if shared else self._check(known)
        """What the sign says. Without a sign, nothing shows that it is safe to cut a line."""

    def _check(self, known: Standing) -> Standing | None:
        context, name = self._context, self._name
        signs.refuse_if_claimed(context, name, made=known.mark is not None)
        if found := signs.newer(context, name, at_rest=True):
            if not self._sign.owner():  # so that commands can see the difference while the job is up
                self._sign.write(found, context.owner)
            raise OlderState(name, found.events - known.events, signs.other_way_on(context, name, found))
        return signs.signed(context, name)

    def standing(self, mark: FileMark | None) -> Standing:
        return Standing(self.events, self.gone, mark, self.tally)

    def pending(self) -> PendingWrite | None:
        """The write that was under way when the sign was last written."""
        return self._sign.pending(PendingWrite) if self.signed else None

    def sign(
        self,
        mark: FileMark,
        owner: Owner | None = None,
        pending: PendingWrite | None = None,
        synced: bool = True,
    ) -> None:
        standing = self.standing(mark)
        if not self.shared and (owner or pending or standing != self.signed):
            owner = owner if self._sign.path.exists() else self._context.owner
            self._sign.write(standing, owner, pending, synced)
            self.signed = standing
            self._unsynced_since = None if synced else self._unsynced_since or time.monotonic()

    def sign_anew(self, mark: FileMark) -> None:
        """Sign a file that has just been opened, if the state has moved or the last commit is unsigned."""
        owner, named = self._context.owner, self._sign.owner()
        is_current = named == owner or (named and self._context.bucket)  # a node's run folder does not last
        try:
            if not is_current or not self.signed or self.signed.events != self.events:
                self.sign(mark, None if is_current else owner)
        except OSError as error:  # a full disk must not stand in the way of destroy
            raise JobBlocked(describe(error)) from error

    def sync(self, after: float = 0) -> None:
        """Make the sign durable, if it has gone unsynced for this many seconds."""
        if self._unsynced_since and time.monotonic() - self._unsynced_since >= after:
            self._sign.sync()
            self._unsynced_since = None
