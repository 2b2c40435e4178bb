"""How soon a followed line reaches its output across a durable edge, and what idle jobs cost."""

import json
import random
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from contenders import LYFTCTL, timed, write_workflow

LINES, IDLE_SECONDS = 100, 15
STEPS = {
    "read": {"input": {"files": {"path": "in.jsonl", "json": True, "follow": True}}},
    "write": {
        "from": "read",
        "transport": {"file-store": {"path": "spool"}},
        "output": {"file": {"path": "out.jsonl"}},
    },
}


def delay(folder: Path, number: int, name: str = "in.jsonl") -> float:
    output, started = folder / "out.jsonl", time.perf_counter()
    size = output.stat().st_size
    with (folder / name).open("a") as file:
        file.write(json.dumps({"n": number}) + "\n")
    while output.stat().st_size == size:
        if time.perf_counter() - started > 30:
            raise SystemExit(f"line {number} never arrived")
        time.sleep(0.002)
    return time.perf_counter() - started


def cpu_by_job(folder: Path) -> dict[str, float]:
    seconds = dict.fromkeys(STEPS, 0.0)
    for process in psutil.process_iter(["environ"]):
        environment = process.info["environ"] or {}
        if environment.get("LYFTCTL_RUN_FOLDER", "").startswith(f"{folder}/"):
            seconds[environment["LYFTCTL_JOB"]] += sum(process.cpu_times()[:2])
    return seconds


def main(folder: Path) -> None:
    (folder / "in.jsonl").touch()
    write_workflow(folder, {"name": "latency", "steps": STEPS})
    timed(folder, LYFTCTL, "apply", "--auto-approve")
    try:
        delays = []
        for number in range(LINES):
            time.sleep(random.uniform(0, 1))
            delays.append(delay(folder, number))
        print(f"from append to output: median {statistics.median(delays):.2f} s, most {max(delays):.2f} s")
        before = cpu_by_job(folder)
        time.sleep(IDLE_SECONDS)
        for job, seconds in cpu_by_job(folder).items():
            print(f"idle, job {job}: {(seconds - before[job]) / IDLE_SECONDS:.1%} of a core")
    finally:
        timed(folder, LYFTCTL, "destroy", "--auto-approve")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        main(Path(made).resolve())
