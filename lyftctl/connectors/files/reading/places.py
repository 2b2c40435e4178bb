"""Gives each input file one spelling, whatever links lead to it: its place."""

import os
from functools import cache

from lyftctl.codecs.positions import Position
from lyftctl.connectors.files.reading.selection import Selection


class Places:
    """A place is a real path, relative to the workflow's folder if it lies below that.

    It remembers what it has looked up, so each survey makes its own.
    """

    def __init__(self, selection: Selection) -> None:
        self._base = os.path.realpath(selection.base)
        self.of_folder, self.of_link = cache(self._real), cache(self._in_real_folder)
        """`of_link` resolves only the folders of a name, and not a link that the name itself is."""
        self.reaches = cache(lambda name: selection.matches(name) or selection.covers(selection.base / name))

    def of(self, name: str) -> str:
        place = self.of_link(name)
        return self._real(place) if os.path.islink(self.path(place)) else place

    def last(self, position: Position) -> str:
        return position.place or self.of_link(position.path)

    def path(self, place: str) -> str:
        return place if place.startswith("/") else f"{self._base}/{place}"

    def _real(self, name: str) -> str:
        real = os.path.realpath(self.path(name))
        return "" if real == self._base else real.removeprefix(f"{self._base}/")

    def _in_real_folder(self, name: str) -> str:
        folder, slash, base_name = name.rpartition("/")
        real = self.of_folder(folder or slash)
        return f"{real.rstrip('/')}/{base_name}" if real else base_name
