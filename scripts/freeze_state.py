"""Saves a deployment caught in mid-life as tests/fixtures/NAME.tar.gz, for later versions to open."""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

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


def freeze(folder: Path) -> None:
    def lyftctl(*arguments: str, code: int = 0) -> None:
        done = subprocess.run([sys.executable, "-m", "lyftctl", *arguments], cwd=folder, capture_output=True)
        assert done.returncode == code, done.stderr.decode()

    source, output, workflow = (folder / it for it in ("in.jsonl", "out/events.jsonl", "frozen.lyft.yaml"))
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


def portable(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """A job's orders name the folder that it ran in, and are written again at each start."""
    if entry.name.endswith("/reserve") or ("/jobs/" in entry.name and entry.name.endswith(".json")):
        return None
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        freeze(Path(made))
        with tarfile.open(
            Path(__file__).parents[1] / f"tests/fixtures/{sys.argv[1]}.tar.gz", "x:gz"
        ) as archive:
            archive.add(made, ".", filter=portable)
