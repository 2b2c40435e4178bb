"""Saves a deployment caught in mid-life as tests/fixtures/NAME.tar.gz, for later versions to open.

Run it with the Python of the release that is to write it: `python scripts/freeze_state.py NAME [SCENE]`.
"""

import os
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir, closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

WORKFLOW = """\
name: frozen
steps:
  read:
    input:
      files: {path: in.jsonl, json: true}
    actions:
      - script: {let: {n: count()}}
  stored:
    from: read
    output:
      file-store: {path: out/store}
  write:
    from: read
    transport:
      file-store: {path: out/spool}
    output:
      file: {path: out/events.jsonl}
expect: {id: id, dead-letters: 1}
"""
DEFAULTS = """\
name: frozen
steps:
  write:
    input:
      files: {path: in.jsonl, json: true}
    actions:
      - add: {output-fields: {added: new}}
      - script: {let: {assigned: '"new"'}}
      - call: {condition: said, http: {url: "${secret|frozen/url}", headers: {X-Key: "${secret|frozen/key}"}}}
      - java-script:
          source: "function transform(event, ctx) { return {bound: ctx.bindings.key} }"
          bindings: {key: "${secret|frozen/key}"}
      - add: {output-fields: {line: "EDITION ${added} ${assigned} ${bound} ${said||}"}}
    output:
      file: {path: out/lines.txt, input-field: line}
"""
POSTING = """\
name: frozen
steps:
  post:
    input:
      files: {path: in.jsonl, json: true}
    actions:
      - add: {output-fields: {added: true}}
    output:
      http-post:
        url: ${secret|frozen/url}
        batch: {max-events: 2}
        backoff: {base: 20ms, max: 100ms}
"""
SECRETS = {"LYFTCTL_SECRET_FROZEN_URL": "http://127.0.0.1:9", "LYFTCTL_SECRET_FROZEN_KEY": "k0"}


def lyftctl(*arguments: str, code: int = 0) -> None:
    command = [sys.executable, "-m", "lyftctl", *arguments]
    done = subprocess.run(command, env=os.environ | SECRETS, capture_output=True)
    assert done.returncode == code, done.stderr.decode()


def with_defaults() -> None:
    """Two applies and a saved plan that lean on each default that has since changed, and a tombstone."""
    workflow = Path("frozen.lyft.yaml")
    Path("in.jsonl").write_text('{"added":"old","assigned":"old"}\n')
    workflow.write_text(DEFAULTS)
    lyftctl("apply", "--auto-approve", "--prefix", "gone-")
    lyftctl("destroy", "--auto-approve", "gone-frozen")
    for edition in ("first", "second"):
        workflow.write_text(DEFAULTS.replace("EDITION", edition))
        lyftctl("apply", "--auto-approve")
    workflow.write_text(DEFAULTS.replace("EDITION", "third"))
    lyftctl("plan", "--out", "update.plan")
    workflow.write_text(DEFAULTS.replace("EDITION", "second"))


def in_mid_life() -> None:
    """Events in an edge, a dead letter, a script's state and a saved plan."""
    source, output, workflow = map(Path, ("in.jsonl", "out/events.jsonl", "frozen.lyft.yaml"))
    workflow.write_text(WORKFLOW)
    source.write_text('{"id":"e1"}\nnot json\n')
    lyftctl("apply", "--auto-approve")
    # A changed output blocks its job, so the next two events stay in the edge.
    delivered = output.read_text()
    output.write_text(delivered + "\n")
    source.write_text(source.read_text() + '{"id":"e2"}\n{"id":"e3"}\n')
    lyftctl("apply", "--auto-approve", "--timeout", "10s", code=1)
    lyftctl("stop", "frozen")
    output.write_text(delivered)
    workflow.write_text(WORKFLOW.replace("{n: count()}", "{n: count(), updated: true}"))
    lyftctl("plan", "--out", "update.plan")


def with_unsent_batches() -> None:
    """Three batches that wait for a destination that is down. `first.key` is what it saw of the first."""

    class Down(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            Path("first.key").write_text(self.headers["Idempotency-Key"])
            self.send_error(503)

    server = HTTPServer(("127.0.0.1", 0), Down)
    Thread(target=server.serve_forever, daemon=True).start()
    SECRETS["LYFTCTL_SECRET_FROZEN_URL"] = f"http://127.0.0.1:{server.server_port}"
    Path("frozen.lyft.yaml").write_text(POSTING)
    Path("in.jsonl").write_text("".join(f'{{"id":"e{number}"}}\n' for number in range(1, 6)))
    lyftctl("apply", "--auto-approve", "--timeout", "10s", code=1)
    lyftctl("stop", "frozen")
    server.shutdown()


SCENES = {"mid-life": in_mid_life, "defaults": with_defaults, "unsent": with_unsent_batches}


def forget_place() -> None:
    """The state remembers the folder that it was made in."""
    with closing(sqlite3.connect("state/state.db", isolation_level=None)) as connection:
        connection.executescript("DELETE FROM place; VACUUM")


def portable(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """A job's orders name the folder that it ran in, and are written again at each start."""
    if entry.name.endswith("/reserve") or ("/jobs/" in entry.name and entry.name.endswith(".json")):
        return None
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


if __name__ == "__main__":
    target = Path(__file__).resolve().parents[1] / f"tests/fixtures/{sys.argv[1]}.tar.gz"
    with tempfile.TemporaryDirectory() as made, chdir(made):
        SCENES[sys.argv[2] if sys.argv[2:] else "mid-life"]()
        forget_place()
        with tarfile.open(target, "x:gz") as archive:
            archive.add(made, ".", filter=portable)
