"""What an audit advises. Each finding gets only the advice that would clear it."""

from lyftctl.model.consents import ACCEPT_MISSING, PURGE


class Remedies:
    not_ours_to_remove = "--strict allows nothing to be kept, and lyftctl cannot remove all that is."

    def __init__(self, name: str) -> None:
        again, purge, accept = (
            f"`lyftctl destroy {name}{it}`" for it in ("", f" {PURGE}", f" {ACCEPT_MISSING}")
        )
        self.again = f"{again} removes an empty folder."
        self.left = f"Mend what keeps the residue there, or remove it yourself. Then run {again} again."
        self.held = (
            f"Mend what holds an output back and run {again} again, or give it up for good with {purge}."
        )
        self.in_use = f"Destroy the deployment that uses it before {purge}, or keep it with {again}."
        self.retained = f"--strict allows nothing to be kept. {purge} removes retained outputs."
        self.missing = (
            f"Put back what is missing and run {again} again, or record that it is gone with {accept}."
        )
        self.unseen = (
            f"Run {again} again once everything can be reached. If a place is gone for good, run {accept}."
        )
        self.returned = f"Remove what has come there since the destroy, or let it stay with {accept}."
        self.elsewhere = f"Destroy and audit it where it was applied. If that is not possible, run {accept}."
        self._purge_or_accept = f"{purge} removes what was found elsewhere, and {accept} lets it stay."
        self._accept = (
            f"No purge takes a backup, or a moved file that was changed. Keep or delete it, and run {accept}."
        )
        self._purge = f"--strict allows nothing to be kept. {purge} removes what was found elsewhere."

    def for_trace(self, removable: bool, is_kept: bool) -> str:
        if is_kept:
            return self._purge if removable else self.not_ours_to_remove
        return self._purge_or_accept if removable else self._accept
