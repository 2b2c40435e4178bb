"""Calls a second through `lyftctl apply`, against a service that takes 50 ms, with 20 in flight.

The rate runs from the first request to the last reply. The limits allow 400; below 360 this exits 1.
"""

import argparse
import asyncio
import json
import re
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from subprocess import PIPE, STDOUT

DELAY, IN_FLIGHT, GOAL = 0.05, 20, 360
LYFTCTL = Path(sys.executable).with_name("lyftctl")


class Service:
    """Echoes each request. It is bare asyncio, so that it takes little of the machine."""

    def __init__(self) -> None:
        self.calls = self.open = self.most_open = 0
        self.first = self.last = 0.0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while length := re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n")):
                body = await reader.readexactly(int(length[1]))
                await self._take_time()
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    async def _take_time(self) -> None:
        self.first, self.open = self.first or time.monotonic(), self.open + 1
        self.most_open = max(self.most_open, self.open)
        await asyncio.sleep(DELAY)
        self.calls, self.open, self.last = self.calls + 1, self.open - 1, time.monotonic()


def write_project(folder: Path, port: int, events: int) -> None:
    lines = (json.dumps({"id": number, "text": "x" * 220}) + "\n" for number in range(events))
    (folder / "in.jsonl").write_text("".join(lines))
    call = {"http": {"url": f"http://127.0.0.1:{port}/"}, "concurrency": {"max-in-flight": IN_FLIGHT}}
    workflow = {
        "name": "calls",
        "input": {"files": {"path": "in.jsonl", "json": True}},
        "actions": [{"call": call}],
        "output": {"file": {"path": "out.jsonl"}},
    }
    (folder / "calls.lyft.yaml").write_text(json.dumps(workflow))


async def lyftctl(folder: Path, *args: str) -> None:
    command = [LYFTCTL, "--state", folder / "state", *args, "--auto-approve"]
    process = await asyncio.create_subprocess_exec(*command, cwd=folder, stdout=PIPE, stderr=STDOUT)
    said, _ = await process.communicate()
    if process.returncode:
        raise RuntimeError(said.decode())


async def measure(folder: Path, events: int) -> Service:
    service = Service()
    async with await asyncio.start_server(service.serve, "127.0.0.1", 0) as server:
        write_project(folder, server.sockets[0].getsockname()[1], events)
        try:
            await lyftctl(folder, "apply")
            ids = [json.loads(line)["id"] for line in (folder / "out.jsonl").read_bytes().splitlines()]
        finally:
            await lyftctl(folder, "destroy", "--all", "--if-exists", "--discard-undelivered")
    if ids != list(range(events)) or service.calls != events:
        raise RuntimeError("the events were not each called once and delivered in order")
    return service


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=12_000)
    with tempfile.TemporaryDirectory() as folder:
        service = asyncio.run(measure(Path(folder), parser.parse_args().events))
    rate = service.calls / (service.last - service.first)
    print(f"{rate:.0f} calls a second ({service.calls:,} calls, at most {service.most_open} in flight)")
    return int(rate < GOAL)


if __name__ == "__main__":
    sys.exit(main())
