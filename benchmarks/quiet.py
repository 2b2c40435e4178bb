"""What it costs to follow 5,000 quiet files that each have rotations, and how soon one of them is heard."""

import gzip
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from contenders import LYFTCTL, timed, write_workflow
from latency import delay

FILES, ROTATIONS, SETTLE_SECONDS, QUIET_SECONDS = 5000, 2, 15, 300
MOST_MEGABYTES, MOST_CORE = 250, 0.02
STEPS = {
    "copy": {
        "input": {"files": {"path": "*.log", "json": True, "follow": True}},
        "output": {"file": {"path": "out.jsonl"}},
    }
}


def processes(folder: Path) -> list[psutil.Process]:
    marked = (
        (it, (it.info["environ"] or {}).get("LYFTCTL_RUN_FOLDER", ""))
        for it in psutil.process_iter(["environ"])
    )
    return [process for process, run in marked if run.startswith(f"{folder}/")]


def main(folder: Path) -> bool:
    for number in range(FILES):
        (folder / f"{number}.log").write_text(f'{{"n":{number}}}\n' * 100)
        for turn in range(1, ROTATIONS + 1):
            (folder / f"{number}.log.{turn}.gz").write_bytes(gzip.compress(b'{"old":%d}\n' % turn))
    write_workflow(folder, {"name": "quiet", "steps": STEPS})
    timed(folder, LYFTCTL, "apply", "--auto-approve")
    try:
        time.sleep(SETTLE_SECONDS)
        job = processes(folder)
        before, memory = sum(sum(it.cpu_times()[:2]) for it in job), []
        for _ in range(QUIET_SECONDS // 5):
            time.sleep(5)
            memory.append(sum(it.memory_full_info().pss for it in job) / 1e6)
        core = (sum(sum(it.cpu_times()[:2]) for it in job) - before) / QUIET_SECONDS
        heard = statistics.median(delay(folder, number, f"{number}.log") for number in range(20))
        print(f"{FILES:,} quiet files: {max(memory):.0f} MB, {core:.2%} of a core")
        print(f"from append to output: median {heard:.2f} s")
        return max(memory) < MOST_MEGABYTES and core < MOST_CORE
    finally:
        timed(folder, LYFTCTL, "destroy", "--auto-approve")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        sys.exit(not main(Path(made).resolve()))
