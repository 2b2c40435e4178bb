import json

import pytest

from lyftctl.sdk.contract import InputContract, OutputContract
from tests.support.contract import Warm


class TestEcho(Warm, InputContract):
    promise = "exactly once"
    text = ""

    def component(self):
        return {"echo": {"event": self.text, "json": True}}

    def feed(self, lines):
        self.text += lines.decode()

    def feed_malformed(self):
        self.text += "{not json\n"


class TestPrint(Warm, OutputContract):
    promise = "at least once"

    def component(self):
        return {"print": {}}

    def read_back(self):
        printed = (it["text"] for it in self.trial.json("logs")["entries"] if it["level"] == "print")
        return [json.loads(line) for text in printed for line in text.split("\n")]

    def leftovers(self):
        return list(map(str, self.folder.rglob("*.log")))


class TestDiscard(Warm, OutputContract):
    promise = "exactly once"

    def component(self):
        return {"discard": {}}

    def read_back(self):
        ledger = self.trial.status()["ledger"]
        assert (ledger["dropped"], ledger["delivered"]) == (len(self.sent), 0)
        pytest.skip("it keeps no event to read back, though its ledger is right")

    def leftovers(self):
        return [it.name for it in self.folder.iterdir() if not it.name.startswith(("contract", "state"))]
