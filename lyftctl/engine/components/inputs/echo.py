from collections import Counter

from xxhash import xxh3_64_hexdigest

from lyftctl.engine.components.base import Input
from lyftctl.engine.pipeline.batch import Chunk
from lyftctl.engine.storage.checkpoints import Commit, Progress
from lyftctl.engine.storage.endpoints import Backlog, JobContext, Site, Source, Taken
from lyftctl.model.ledger import Origin

SENT = "sent"


class Echo(Input):
    """Sends the lines written in the workflow, each once. After an edit it sends only the new ones."""

    example = """
    echo:
      event: '{"message": "hello"}'
      json: true
    """

    event: str
    """Text, an event a line."""
    json_: bool = False
    """Each line is a JSON object. Otherwise a line arrives as the field `_raw`."""

    def reads_json(self) -> bool:
        return self.json_

    def backlog(self, site: Site, step: str) -> Backlog:
        lines, _ = self._unsent(site.progress, step)
        return Backlog({"echo": sum(len(line) + 1 for line in lines.values())})

    def open(self, context: JobContext, step: str) -> Source:
        lines, sent = self._unsent(context.progress, step)
        origin = Origin(step, "echo", xxh3_64_hexdigest(repr(sorted(sent.items())).encode()))
        data = b"\n".join(lines.values())
        chunk = Chunk(step, origin, data, "json" if self.json_ else "text", lines=list(lines))
        return _Once(Taken(chunk, Commit({(step, SENT): sent})) if lines else None)

    def _unsent(self, progress: Progress, step: str) -> tuple[dict[int, bytes], dict[str, int]]:
        """The lines still to send by number, and how often each line will then have been sent."""
        sent = Counter(progress.mark(step, SENT, dict[str, int]))
        seen: Counter[str] = Counter()
        lines = {}
        for number, line in enumerate(self.event.encode().split(b"\n"), 1):
            if line.strip():
                key = xxh3_64_hexdigest(line)
                seen[key] += 1
                if seen[key] > sent[key]:
                    lines[number] = line
        return lines, dict(sent | seen)


class _Once(Source):
    def __init__(self, taken: Taken | None) -> None:
        self._taken = taken

    def take(self, budget: int) -> Taken | None:
        taken, self._taken = self._taken, None
        return taken

    def exhausted(self) -> bool:
        return True
