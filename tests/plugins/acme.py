"""A plugin with a component of each sort. Tests append code to it that breaks one method."""

import json
import os

from lyftctl import sdk

LABEL = "first"


class Tag(sdk.Action):
    """Labels an event."""

    field: str = "tag"
    """Where the label goes."""

    def build(self, context):
        return sdk.each(lambda event: event | {self.field: LABEL})


class Journal(sdk.Input):
    """Reads a file of JSON lines, by line number."""

    path: sdk.LocalPath

    def lines(self, site):
        return (site.base / self.path).read_bytes().splitlines()

    def backlog(self, site, step):
        return sdk.Offsets(site, step).backlog({"journal": len(self.lines(site))}, "line")

    def receipts(self, progress, step):
        return progress.saved.get(step, {})

    def why_unrepeatable(self, site, step):
        read = sdk.Offsets(site, step).next("journal")
        return "it has been cut" if len(self.lines(site)) < read else None

    def open(self, context, step):
        return Reader(sdk.Offsets(context, step), self.lines(context))


class Reader(sdk.Source):
    def __init__(self, offsets, lines):
        self.offsets, self.lines = offsets, lines

    def take(self, budget):
        unread = range(self.offsets.next("journal"), len(self.lines))
        return self.offsets.take("journal", ((at, self.parse(self.lines[at])) for at in unread), budget)

    def parse(self, line):
        try:
            return json.loads(line)
        except ValueError:
            return sdk.BadRecord("it is not JSON", line)

    def exhausted(self):
        return True


class Files(sdk.OutputResource):
    on_disk = "folder"

    def observe(self):
        return sorted(f"{self.address}/{it.name}" for it in self.path.glob(f"{self.site.run_id}.*"))

    def lines(self):
        paths = (self.site.base / it for it in self.observe() if it.endswith(".jsonl"))
        return [line for path in paths for line in path.read_bytes().splitlines()]

    def examine(self):
        lines = self.lines()
        return sdk.Readback(len(lines), lambda: iter(lines))

    def remove(self):
        for address in self.observe():
            (self.site.base / address).unlink()


class Drawer(sdk.SinkOutput):
    resources = {"files": Files}

    path: sdk.LocalPath
    token: sdk.SecretReference | None = None

    def owns(self, step):
        yield sdk.Owned("files", self.path, step)

    def open(self, context, step):
        return Writer(context, step, context.base / self.path)


class Writer(sdk.StagingSink):
    def __init__(self, context, step, folder):
        self.folder = folder
        super().__init__(context, step)

    def stage(self, name, data):
        (self.folder / f"{name}.staged").write_bytes(data)

    def staged(self):
        return [name.removesuffix(".staged") for name in os.listdir(self.folder) if name.endswith(".staged")]

    def publish(self, name):
        (self.folder / f"{name}.staged").rename(self.folder / f"{name}.jsonl")

    def discard(self, name):
        (self.folder / f"{name}.staged").unlink()


class Courier(sdk.SenderOutput):
    """Appends to a file that it does not own, and that must exist."""

    path: sdk.LocalPath

    def sender(self, context):
        return Appender(context.base / self.path)


class Appender(sdk.Sender):
    def __init__(self, path):
        self.path = path

    async def send(self, batch, key):
        if not self.path.exists():
            raise sdk.Refused("nobody is home")
        verdicts = [sdk.Failure("it is forbidden") if "forbidden" in it else None for it in batch.events]
        with self.path.open("a") as file:
            file.writelines(json.dumps(it) + "\n" for it in batch.events if "forbidden" not in it)
        return verdicts


def boom(*arguments, **options):
    raise KeyError("boom")
