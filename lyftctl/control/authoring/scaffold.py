"""The starting point that `init` writes."""

import os
from pathlib import Path

from lyftctl.model.errors import LyftError

WORKFLOW = """\
# Sends errors to one file, and everything else to another.
name: hello
context:
  out: out/{{ deployment }}
steps:
  events:
    input:
      files: {path: hello-events.jsonl, json: true}
    dispatch:
      conditional:
        ports:
          urgent: level == "error" or status >= 500
        unmatched: routine
  alerts:
    from: events.urgent
    output:
      file: {path: "{{ out }}/alerts.jsonl"}
  archive:
    from: events.routine
    output:
      file: {path: "{{ out }}/archive.jsonl"}
# Verify checks that each id that was read is in exactly one of the outputs.
expect:
  id: id
  partition: [alerts, archive]
"""
EVENTS = """\
{"id":"e1","level":"info","status":200,"message":"signed in"}
{"id":"e2","level":"error","message":"payment declined"}
{"id":"e3","level":"info","status":404,"message":"no such page"}
{"id":"e4","level":"warning","status":503,"message":"search is unavailable"}
{"id":"e5","level":"info","status":200,"message":"signed out"}
"""
TESTS = """\
# `lyftctl test` runs these, and touches no file.
cases:
  - name: a server error is urgent, whatever its level
    in:
      - {id: a, level: info, status: 500}
      - {id: b, level: info, status: 200}
    out:
      alerts: [{id: a, level: info, status: 500}]
      archive: 1
"""
FILES = {"hello.lyft.yaml": WORKFLOW, "hello.test.yaml": TESTS, "hello-events.jsonl": EVENTS}


def scaffold(folder: Path) -> list[Path]:
    """Write a workflow, its tests and its input. If any is there already, write none."""
    paths = {folder / name: text for name, text in FILES.items()}
    if taken := [str(path) for path in paths if os.path.lexists(path)]:
        raise LyftError(
            f"init would overwrite {' and '.join(taken)}", "Name another folder: `lyftctl init DIR`."
        )
    if folder.exists() and not folder.is_dir():
        raise LyftError(f"{folder} is not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in paths.items():
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    return list(paths)
