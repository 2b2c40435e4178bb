"""The segments in a store or a durable edge. Their folder is owned apart, if it had to be made."""

import os
from collections.abc import Iterator
from pathlib import Path

from lyftctl.control.resources.base import Resource
from lyftctl.engine.storage import segments
from lyftctl.engine.storage.checkpoints import DEPLOYMENT, Commit
from lyftctl.engine.storage.endpoints import Holding, Site
from lyftctl.engine.storage.output_file import read_lines
from lyftctl.model.manifest import Owned
from lyftctl.model.text import plural


class Edge(Resource):
    def path(self, site: Site, thing: Owned) -> Path:
        return site.base / thing.address

    def folder(self, site: Site, thing: Owned) -> Path:
        return self.path(site, thing)

    def is_missing(self, site: Site, thing: Owned) -> bool:
        return not self.path(site, thing).is_dir()

    def create(self, site: Site, thing: Owned, commit: Commit) -> None:
        self.path(site, thing).mkdir(parents=True, exist_ok=True)

    def observe(self, site: Site, thing: Owned) -> list[str]:
        files = segments.own_files(self.path(site, thing), site.run_id)
        return [os.path.join(thing.address, path.name) for path in files]

    def remove(self, site: Site, thing: Owned) -> None:
        for path in segments.own_files(self.path(site, thing), site.run_id):
            path.unlink(missing_ok=True)


class Store(Edge):
    def examine(self, site: Site, thing: Owned) -> Holding:
        committed = site.progress.count(DEPLOYMENT, segments.STORED + thing.address)
        found, events = [], 0
        for segment in segments.published(self.path(site, thing), site.run_id, site.progress):
            if events < committed:  # a running job publishes more while we look
                found.append(segment)
                events += segment.events

        def lines() -> Iterator[bytes]:
            for segment in found:
                yield from read_lines(segment.path)

        faults = [
            f"{thing.address}/{it.path.name} is not what was written" for it in found if not it.is_intact()
        ]
        if events != committed:
            faults.append(f"{thing.address} holds {plural(events, 'event')}, but {committed:,} were written")
        return Holding(sum(1 for _ in lines()) if faults else events, lines, faults)
