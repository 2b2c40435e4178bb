"""What a good programmer would write by hand, in two processes: loops.py KIND INPUT OUTPUT.

Each process takes half of the file and syncs its own output. Neither could recover from a crash.
"""

import csv
import os
import re
import sys
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

import msgspec

SCRIPT = "function transform(event) { event.shout = String(event.message).toUpperCase(); return event; }"
COMBINED = re.compile(
    r'(?P<client>\S+) (?P<ident>\S+) (?P<user>\S+) \[(?P<timestamp>[^]]+)\] "(?P<method>\S+) (?P<path>\S+) '
    r'(?P<protocol>[^"]+)" (?P<status>\d+) (?P<bytes>\d+|-) "(?P<referrer>[^"]*)" "(?P<user_agent>[^"]*)"'
)
encode, decode = msgspec.json.encode, msgspec.json.decode


def access(source):
    with source.with_name("clients.csv").open() as file:
        clients = {row.pop("address"): row for row in csv.DictReader(file)}
    names, unknown = tuple(COMBINED.groupindex), {"owner": "unknown"}

    @lru_cache(1024)
    def iso(text):
        moment = datetime.strptime(text, "%d/%b/%Y:%H:%M:%S %z").astimezone(UTC)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def handle(line):
        event = dict(zip(names, COMBINED.match(line.decode()).groups()))  # noqa: B905
        for name in ("ident", "user", "referrer", "user_agent"):
            if event[name] == "-":
                event[name] = None
        event["status"] = int(event["status"])
        event["bytes"] = 0 if event["bytes"] == "-" else int(event["bytes"])
        event["timestamp"] = iso(event["timestamp"])
        event.update(clients.get(event["client"], unknown))
        return encode(event)

    return handle


def new_runtime():
    import quickjs

    context = quickjs.Context()
    context.eval(SCRIPT)
    return context.eval("text => JSON.stringify(transform(JSON.parse(text)))")


def fresh(source):
    return lambda line: encode(decode(new_runtime()(encode(decode(line)).decode())))


def reused(source):
    call = new_runtime()
    return lambda line: encode(decode(call(encode(decode(line)).decode())))


def run_half(handle, source, start, end, target):
    with source.open("rb") as lines, target.open("wb") as output:
        lines.seek(start)
        while start < end:
            block = lines.read(min(1 << 18, end - start))
            block += b"" if block.endswith(b"\n") else lines.readline()
            output.write(b"\n".join(map(handle, block.splitlines())) + b"\n")
            start += len(block)
        output.flush()
        os.fsync(output.fileno())


def main(kind, source, folder):
    with source.open("rb") as file:
        file.seek(source.stat().st_size // 2)
        middle = file.tell() + len(file.readline())
    folder.mkdir()
    child = os.fork()
    start, end = (middle, source.stat().st_size) if child else (0, middle)
    handle = {"access": access, "fresh": fresh, "reused": reused}[kind](source)
    run_half(handle, source, start, end, folder / f"{int(bool(child))}.jsonl")
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if child else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
