"""Follows many logs under real logrotate while its job's processes are killed, then checks every event.

The kills all fall in the first part of the run, so that the rest shows whether memory stays flat.
"""

import argparse
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import psutil

LYFTCTL = Path(sys.executable).with_name("lyftctl")
BURST, ROTATE_SECONDS, SHARE_WITH_KILLS, MOST_GROWTH = 20, 15, 0.8, 1.2
LINE = b'{"n":%d,"level":"info","message":"the quick brown fox jumps over the lazy dog"}\n'
WHOLE = re.compile(rb'\{"n":(\d+),"level":"info","message":"[a-z ]{43}"(?:,"seen":true)?\}\n')
WORKFLOW = """
name: soak
steps:
  read:
    input:
      files: {path: logs/*.log, json: true, follow: true}
  direct:
    from: read
    output:
      file: {path: out/direct.jsonl, retain: false}
  queued:
    from: read
    transport:
      file-store: {path: out/spool}
    actions:
      - add: {output-fields: {seen: true}}
    output:
      file: {path: out/queued.jsonl, retain: false}
"""
LOGROTATE = """
%(folder)s/logs/*.log {
    rotate 10
    create
    compress
    sharedscripts
    postrotate
        touch %(folder)s/reopen; while [ -e %(folder)s/reopen ]; do sleep 0.02; done
    endscript
}
"""
ROLES = ("supervisor", "committer", "fork server", "worker")


class Soak:
    def __init__(self, folder: Path, events: int, rate: int, files: int) -> None:
        self.folder, self.events, self.rate = folder, events, rate
        self.logs = [folder / f"logs/app{number}.log" for number in range(files)]
        self.written = self.rotations = 0
        self.rotating = True
        self.kills: Counter[str] = Counter()
        self.memory: list[int] = []

    def lyftctl(self, *args: str) -> dict:
        done = subprocess.run([LYFTCTL, *args, "--json"], cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stdout + done.stderr)
        return json.loads(done.stdout)

    def write(self) -> None:
        """As services do: each goes on with its old handle until logrotate tells it to reopen its log."""
        started, reopen = time.monotonic(), self.folder / "reopen"
        while self.rotating or self.written < self.events:
            with ExitStack() as stack:
                files = [stack.enter_context(log.open("ab", buffering=0)) for log in self.logs]
                reopen.unlink(missing_ok=True)
                while not reopen.exists() and (self.rotating or self.written < self.events):
                    ends = [self.write_burst(file) for file in files]
                    time.sleep(max(0.01, started + self.written / self.rate - time.monotonic()))
                    for file, end in zip(files, ends, strict=True):
                        file.write(end)

    def write_burst(self, file: BinaryIO) -> bytes:
        """Leaves half a line for a moment, and returns its rest."""
        start, self.written = self.written, min(self.written + BURST, self.events)
        data = b"".join([LINE % number for number in range(start, self.written)])
        file.write(data[:-30])
        return data[-30:]

    def rotate(self) -> None:
        config = self.folder / "logrotate.conf"
        config.write_text(LOGROTATE % {"folder": self.folder})
        while self.written < self.events:
            time.sleep(ROTATE_SECONDS)
            subprocess.run(["logrotate", "--force", "--state", self.folder / "rotated", config], check=True)
            self.rotations += 1
        self.rotating = False

    def processes(self) -> dict[str, list[psutil.Process]]:
        """This run's own, by role."""
        mine = {
            it.pid: it
            for it in psutil.process_iter(["environ", "ppid"])
            if (it.info["environ"] or {}).get("LYFTCTL_RUN_FOLDER", "").startswith(f"{self.folder}/")
        }
        found: dict[str, list[psutil.Process]] = {role: [] for role in ROLES}
        for process in mine.values():
            depth, parent = 0, process
            while parent := mine.get(parent.info["ppid"]):
                depth += 1
            found[ROLES[min(depth, 3)]].append(process)
        return found

    def kill(self, count: int, chance: random.Random) -> None:
        while (done := self.kills.total()) < count:
            time.sleep(chance.random() / 10)
            role = ROLES[done % len(ROLES)]
            if self.written >= self.events * SHARE_WITH_KILLS * done / count and (
                found := self.processes()[role]
            ):
                with suppress(psutil.NoSuchProcess):
                    chance.choice(found).kill()
                    self.kills[role] += 1

    def watch_memory(self) -> None:
        while self.written < self.events:
            time.sleep(1)
            with suppress(psutil.NoSuchProcess):
                every = (process for found in self.processes().values() for process in found)
                self.memory.append(sum(process.memory_full_info().pss for process in every))

    def wait_for_delivery(self) -> None:
        delivered, moved = 0, time.monotonic()
        while delivered < 2 * self.events and time.monotonic() - moved < 30:
            time.sleep(1)
            if (now := self.lyftctl("status")["deployments"][0]["ledger"]["delivered"]) > delivered:
                delivered, moved = now, time.monotonic()

    def faults(self, name: str) -> dict[str, int]:
        seen, found = bytearray(self.events), {"lost": 0, "repeated": 0, "torn": 0}
        with (self.folder / "out" / name).open("rb") as file:
            for match in map(WHOLE.fullmatch, file):
                if match is None:
                    found["torn"] += 1
                else:
                    found["repeated"] += seen[int(match[1])]
                    seen[int(match[1])] = 1
        return found | {"lost": seen.count(0)}

    def run(self, kills: int, seed: int) -> bool:
        (self.folder / "logs").mkdir(mode=0o755)
        for log in self.logs:
            log.touch()
        (self.folder / "soak.lyft.yaml").write_text(WORKFLOW)
        self.lyftctl("apply", "--auto-approve")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        service = subprocess.Popen([LYFTCTL, "start", "soak", "--foreground"], cwd=self.folder, **quiet)
        try:
            threads = [threading.Thread(target=it, daemon=True) for it in (self.write, self.rotate)]
            for thread in threads:
                thread.start()
            self.kill(kills, random.Random(seed))
            self.watch_memory()
            for thread in threads:
                thread.join()
            self.wait_for_delivery()
            return self.report()
        finally:
            service.terminate()
            service.wait()
            self.lyftctl("destroy", "--auto-approve", "--discard-undelivered")

    def report(self) -> bool:
        print(f"{self.events:,} events in {len(self.logs)} files, {self.rotations} rotations of them all")
        print(f"SIGKILLs: {dict(self.kills)}")
        faults = {name: self.faults(name) for name in ("direct.jsonl", "queued.jsonl")}
        for name, found in faults.items():
            print(f"{name}: " + ", ".join(f"{count} {kind}" for kind, count in found.items()))
        for check in self.lyftctl("verify")["checks"]:
            if check["outcome"] != "passed":
                print(f"verify, {check['name']}: {check['outcome']}: {check['detail']}")
        third = len(self.memory) // 3
        if not third:
            raise SystemExit("the kills took the whole run, so memory was not measured: lower --rate")
        early, late = (statistics.median(part) / 1e6 for part in (self.memory[:third], self.memory[-third:]))
        print(f"PSS over the {len(self.memory)} s after the last kill: {early:.0f} MB, then {late:.0f} MB")
        return late <= early * MOST_GROWTH and not any(any(found.values()) for found in faults.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--files", type=int, default=500)
    parser.add_argument("--rate", type=int, default=12_500, help="events a second")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if not shutil.which("logrotate"):
        raise SystemExit("this needs logrotate on the PATH")
    os.environ.pop("LYFTCTL_STATE", None)
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder).resolve(), args.events, args.rate, args.files)
        return 0 if soak.run(args.kills, args.seed) else 1


if __name__ == "__main__":
    sys.exit(main())
