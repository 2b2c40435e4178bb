import gzip
import json
from contextlib import contextmanager

from lyftctl.sdk.contract import OutputContract


class TestGzipStore(OutputContract):
    promise = "exactly once"

    def component(self):
        return {"gzip-store": {"path": "out"}}

    def read_back(self):
        data = b"".join(path.read_bytes() for path in self.folder.glob("out/*.jsonl.gz"))
        return [json.loads(line) for line in gzip.decompress(data).splitlines()]

    def leftovers(self):
        return [str(path) for path in self.folder.glob("out*")]

    def lose_an_event(self):
        next(self.folder.glob("out/*.jsonl.gz")).unlink()

    @contextmanager
    def outage(self):
        """As if the folder's disk had been unplugged."""
        away = (self.folder / "out").rename(self.folder.parent / "away")
        yield
        away.rename(self.folder / "out")
