"""Programs that write logs, and the tools that rotate them. It knows nothing of how they are read."""

import gzip
import os
import shutil
import subprocess
import tempfile
from itertools import count

from tests.support.tools import require

PATH = "logs/*.log"
RENAMING, COPYING = ["create", "nocreate"], ["copytruncate", "copy", "renamecopy"]
PACKING = ["", "compress", "compress\ndelaycompress"]
NAMING = ["", "", "dateext\ndateformat -%Y%m%d%H%M%S", "extension .log", "olddir old"]


class Writer:
    """With a `block` it flushes as stdio does, so its file mostly ends in the middle of a line."""

    def __init__(self, path, block=0, keeps_open=True):
        self.path, self.block, self.keeps_open = path, block, keeps_open
        self._buffer, self._file = b"", None
        self.reopen()

    def write(self, line):
        self._buffer += line.encode() + b"\n"
        self.flush(len(self._buffer) // self.block * self.block if self.block else None)

    def flush(self, size=None):
        data, self._buffer = self._buffer[:size], self._buffer[size:] if size is not None else b""
        if data:
            self._file = self._file or self.path.open("ab", buffering=0)
            self._file.write(data)
        if not self.keeps_open:
            self.close()

    def close(self):
        if self._file:
            self._file.close()
        self._file = None

    def reopen(self):
        self.flush()
        self.close()
        if self.keeps_open:
            self._file = self.path.open("ab", buffering=0)


class Log:
    def __init__(self, root, name, chance):
        self.name, self.root, self.path = name, root, root / f"logs/{name}.log"
        self.style = chance.choice([*RENAMING, *COPYING, "copytruncate", "log4j", "kubelet"])
        self.packing, self.naming = chance.choice(PACKING), chance.choice(NAMING)
        self._turns = count(1)
        if self.style == "kubelet":
            self.path, link = root / f"pods/{name}/0.log", self.path
            self.path.parent.mkdir(parents=True)
            link.symlink_to(self.path)
        block = chance.choice([0, 0, 61, 256])
        self.path.touch()
        self.writer = Writer(self.path, block, keeps_open=bool(block) or chance.random() < 0.5)
        self.banner = f"{name} has started" if chance.random() < 0.2 and self.style in RENAMING else None

    def __repr__(self):
        return f"{self.name}: {self.style} {self.packing!r} {self.naming!r} block={self.writer.block}"

    @property
    def allows_late_writes(self):
        """Its old file outlives the rotation, so the writer may take its time to move on."""
        return self.style == "kubelet" or (self.style in RENAMING and self.packing != "compress")

    def rotate(self):
        """The caller has the writer reopen its file afterwards, unless that stays where it is."""
        if self.style in ("log4j", "renamecopy") or (self.style in RENAMING and not self.allows_late_writes):
            self.writer.flush()
            self.writer.close()
        if self.path.exists():
            {"log4j": self._as_log4j, "kubelet": self._as_kubelet}.get(self.style, self._by_logrotate)()

    def _by_logrotate(self):
        logrotate(self.path, self.style, self.packing, self.naming)

    def _as_log4j(self):
        rolled = self.path.rename(self.path.with_name(f"{self.name}-2026-03-01.{next(self._turns)}.log"))
        self.path.touch()
        if self.packing:
            pack(rolled, f"{rolled}.gz")

    def _as_kubelet(self):
        for earlier in self.path.parent.glob("0.log.*[0-9]"):
            pack(earlier, f"{earlier}.tmp", keep=True)
            os.rename(f"{earlier}.tmp", f"{earlier}.gz")
            earlier.unlink()
        self.path.rename(f"{self.path}.20260301-1000{next(self._turns):02}")


def logrotate(path, *directives):
    with tempfile.NamedTemporaryFile("w") as config:
        print(path, "{", "rotate 99", *directives, "}", sep="\n", file=config, flush=True)
        command = [require("logrotate"), "--force", "--state", "/dev/null", config.name]
        done = subprocess.run(command, capture_output=True, text=True)
    # It refuses a second rotation within the second that a dated name stands for.
    assert done.returncode == 0 or "already exists" in done.stderr, done.stderr


def pack(path, target, keep=False):
    with open(path, "rb") as source, gzip.open(target, "wb") as archive:
        shutil.copyfileobj(source, archive)
    if not keep:
        os.unlink(path)


class World:
    def __init__(self, root, chance, logs):
        self.root, self.chance = root, chance
        (root / "logs/old").mkdir(parents=True, mode=0o755)
        self.logs = [Log(root, f"app{number}", chance) for number in range(logs)]
        self.written, self.history = [], [*map(repr, self.logs)]
        self._late = set()

    def write(self, log=None):
        log = log or self.chance.choice(self.logs)
        for _ in range(self.chance.choice([2, 3, 9, 150])):
            self._say(log, f"{log.name} line {len(self.written)} {'x' * self.chance.randrange(30)}.")
        self.history.append(f"write {log.name} up to {len(self.written)}")

    def _say(self, log, line):
        self.written.append(line)
        log.writer.write(line)

    def rotate(self):
        log = self.chance.choice(self.logs)
        self._move_on(log)
        log.rotate()
        self.history.append(f"rotate {log.name}")
        if log.style not in ("copy", "copytruncate"):
            self._late.add(log)
            if not log.allows_late_writes or self.chance.random() < 0.5:
                self._move_on(log)

    def _move_on(self, log):
        if log in self._late:
            self._late.remove(log)
            log.writer.reopen()
            self.history.append(f"reopen {log.name}")
            if log.banner:
                self._say(log, log.banner)

    def copy(self):
        log = self.chance.choice(self.logs)
        ending = self.chance.choice([".bak", ".gz", "~"])
        if log.path.exists():
            target = f"{log.path}{ending}"
            pack(log.path, target, keep=True) if ending == ".gz" else shutil.copy(log.path, target)
            self.history.append(f"copy {log.name} to {ending}")

    def destroy(self, log):
        """Deletes or empties the live file, with whatever it held that no one had read."""
        log.writer.flush()
        if self.chance.random() < 0.5 and log.path.exists():
            os.truncate(log.path, 0)
            self.history.append(f"truncate {log.name}")
        else:
            log.path.unlink(missing_ok=True)
            log.writer.reopen()
            self.history.append(f"delete {log.name}")

    def come_to_rest(self):
        for log in self.logs:
            self._move_on(log)
            log.writer.flush()

    def close(self):
        for log in self.logs:
            log.writer.close()
