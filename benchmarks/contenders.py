"""Runs lyftctl and its peers once each. A time counts only after the outputs' ids have been checked."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import psutil

LYFTCTL = Path(sys.executable).with_name("lyftctl")
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith(("LYFTCTL_", "PYTHON"))}
ENVIRONMENT["CHECKPOINT_DISABLE"] = "1"
RSYSLOG = """
global(workDirectory="{out}" maxMessageSize="64k")
module(load="imfile" mode="inotify")
module(load="mmjsonparse")
template(name="line" type="string" string="%$.line%\\n")
ruleset(name="route" queue.type="FixedArray" queue.size="100000" queue.workerThreads="2"
        queue.dequeueBatchSize="2048" queue.workerThreadMinimumMessages="2048") {{
  action(type="mmjsonparse" cookie="")
  if $syslogtag == "worker" then {{
    if exists($!component) then {{ set $!source = $!component; unset $!component; }}
    if exists($!level) then {{ set $!severity = $!level; unset $!level; }}
    if exists($!text) then {{ set $!message = $!text; unset $!text; }}
    set $.line = "" & $!;
  }} else {{
    set $.line = $rawmsg;
  }}
  if $!event_id != "" and $!timestamp != "" and $!source != ""
      and $!severity != "" and $!message != "" then {{
    action(type="omfile" file="{out}/archive.jsonl" template="line" ioBufferSize="256k")
    if $!severity == "critical" then {{
      action(type="omfile" file="{out}/critical.jsonl" template="line" ioBufferSize="256k")
    }}
  }} else {{
    action(type="omfile" file="{out}/quarantine.jsonl" template="line" ioBufferSize="256k")
  }}
}}
input(type="imfile" file="{logs}/gateway.jsonl" tag="gateway" ruleset="route")
input(type="imfile" file="{logs}/worker.jsonl" tag="worker" ruleset="route")
"""

Expected = dict[str, list[str]]
"""The ids that belong in the files that each glob matches."""


def timed(folder: Path, *command: object) -> float:
    started = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=ENVIRONMENT, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return time.perf_counter() - started


def check(out: Path, expected: Expected, field: str) -> None:
    decode = msgspec.json.Decoder(msgspec.defstruct("Event", [(field, str)], gc=False)).decode
    for name, ids in expected.items():
        found = []
        for path in out.glob(f"{name}.jsonl"):
            with path.open("rb") as file:
                found += (getattr(event, field) for event in map(decode, file))
        if found != ids and sorted(found) != sorted(ids):
            raise SystemExit(f"{out}/{name} holds the wrong events: {len(found):,} for {len(ids):,}")


def clear(folder: Path) -> None:
    """So that no run pays for writing back or freeing another's files."""
    for name in ("out", "state"):
        shutil.rmtree(folder / name, ignore_errors=True)
    os.sync()


def write_workflow(folder: Path, workflow: dict) -> None:
    (folder / "bench.lyft.yaml").write_text(json.dumps(workflow))


def lyftctl(folder: Path, workflow: dict, expected: Expected, field: str = "event_id") -> float:
    """The whole `apply`: plan, start, run and verify."""
    write_workflow(folder, workflow)
    clear(folder)
    seconds = timed(folder, LYFTCTL, "apply", "--auto-approve")
    check(folder / "out", expected, field)
    return seconds


def peak_memory(folder: Path, workflow: dict, expected: Expected) -> float:
    """The most PSS of all job processes together, in MB. Sampling takes time, so this run is not timed."""
    samples, done = [], threading.Event()

    def sample() -> None:
        while not done.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                every = psutil.process_iter(["cmdline"])
                mine = [
                    it for it in every if any(f"{folder}/state/" in word for word in it.info["cmdline"] or ())
                ]
                samples.append(sum(process.memory_full_info().pss for process in mine))

    threading.Thread(target=sample, daemon=True).start()
    lyftctl(folder, workflow, expected)
    done.set()
    return max(samples) / 1e6


def loop(folder: Path, kind: str, source: Path, ids: list[str], field: str = "event_id") -> float:
    clear(folder)
    seconds = timed(folder, sys.executable, Path(__file__).with_name("loops.py"), kind, source, "out")
    check(folder / "out", {"*": ids}, field)
    return seconds


def rsyslog(folder: Path, logs: Path, expected: Expected) -> float:
    """It never exits, so the time runs until its last line is written. It syncs nothing."""
    clear(folder)
    (out := folder / "out").mkdir()
    (folder / "rsyslog.conf").write_text(RSYSLOG.format(out=out, logs=logs))
    paths, left = [out / f"{name}.jsonl" for name in expected], sum(map(len, expected.values()))
    for path in paths:
        path.touch()
    started = grown = time.perf_counter()
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("rb")) for path in paths]
        command = ["rsyslogd", "-n", "-f", folder / "rsyslog.conf", "-i", out / "pid"]
        stack.callback(
            (daemon := stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))).terminate
        )
        while left > 0 and daemon.poll() is None and time.perf_counter() - grown < 30:
            time.sleep(0.05)
            for data in filter(None, (file.read() for file in files)):
                left, grown = left - (len(data) - len(data.replace(b"\n", b""))), time.perf_counter()
    check(out, expected, "event_id")
    return grown - started
