"""A workflow drawn by chance, and what a careless user does to its files. Nothing here runs lyftctl."""

import gzip
import itertools
import json
import shutil
from dataclasses import dataclass

import yaml

from tests.support.disk import Disk, Origin

CANARY = "canary5e1f"


def rebased(path, old, new):
    return new / path.relative_to(old) if old in path.parents else path


@dataclass(eq=False)
class Output:
    name: str
    kind: str
    options: dict
    reader: str
    edge: str | None
    is_touched: bool = False
    """The user did something that bears on it or on its inputs."""

    def step(self):
        transport = {"transport": {"file-store": {"path": self.edge}}} if self.edge else {}
        label = {"script": {"let": {"to": f'"{self.name}"'}}}
        return {"from": self.reader, **transport, "actions": [label], "output": {self.kind: self.options}}


class CarelessUser:
    def __init__(self, root, chance):
        self.root, self.chance, self.disk = root, chance, Disk(root)
        self.checkouts = [root / "checkout"]
        """Every place that the checkout has been. The last is where it is."""
        self.state = self.checkout / "state"
        self.state_copies = []
        """Each as the folder to run in, the state, and the files that the deployment had made by then."""
        self.homes_in_clone = {}
        self.history = []
        self.events = {}
        """Each event's input line, by id."""
        self.scribbles = set()
        """The lines that the user wrote anywhere but in an input."""
        self.outputs, self.former_outputs, self.inputs = [], [], {}
        self._numbers = itertools.count(1)
        self._undoable = []
        self._draw_workflow()

    @property
    def checkout(self):
        return self.checkouts[-1]

    @property
    def every_output(self):
        return self.former_outputs + self.outputs

    def path_of(self, output):
        path = self.checkout / output.options["path"]
        return path.resolve() if output.kind == "file-store" else path.parent.resolve() / path.name

    def is_retained(self, output):
        return output.options.get("retain", self.follows)

    def say(self, *words):
        self.history.append(" ".join(map(str, words)).replace(f"{self.root}/", ""))

    # The workflow

    def _draw_workflow(self):
        for folder in ("checkout/in", "attic", "volume"):
            (self.root / folder).mkdir(parents=True)
        (self.checkout / "link").symlink_to(self.root / "volume")
        self.follows, self.has_dead_letters = self.chance.random() < 0.25, self.chance.random() < 0.3
        for reader in ("app", "web")[: self.chance.randint(1, 2)]:
            self.inputs[reader] = [f"in/{reader}-{it}.jsonl" for it in "xy"[: self.chance.randint(1, 2)]]
            for name in self.inputs[reader]:
                bad = f"not JSON {CANARY}\n".encode() * self.has_dead_letters
                (self.checkout / name).write_bytes(self._event() + bad + self._event() + self._event())
        (self.checkout / "owners.csv").write_text(f"host,owner\nweb,{CANARY}\n")
        self._write_script()
        for reader in [*self.inputs, *self.chance.choices(list(self.inputs), k=self.chance.randint(0, 1))]:
            self._draw_output(reader)
        self._write_workflow()

    def _draw_output(self, reader):
        name, pick = f"o{next(self._numbers)}", self.chance.choice
        folder = pick(["out", "out", "out/deep", "link", "link/sub", f"{self.root}/absolute"])
        kind, options = pick(
            [("file", {})] * 3
            + [("file", {"rotate": {"size": 250}}), ("file-store", {})] * 2
            + [("file", {"existing": "append"})]
        )
        options = {"path": f"{folder}/{name}{'.jsonl' * (kind == 'file')}", **options}
        if "existing" not in options:
            options |= pick([{}, {}, {}, {"retain": True}, {"retain": False}])
        edge = pick([None, None, None, f"{folder}/{name}-edge"])
        self.outputs.append(output := Output(name, kind, options, reader, edge))
        output.is_touched = any(it.is_touched for it in self.every_output)
        if "existing" in options and self.chance.random() < 0.7:
            self.path_of(output).parent.mkdir(parents=True, exist_ok=True)
            self.path_of(output).write_bytes(self._scribble())
        self.say("output", name, kind, options, "from", reader, f"over {edge}" if edge else "")

    def _write_script(self):
        script = f'function stamp() return "{CANARY}-{next(self._numbers)}" end\n'
        (self.checkout / "stamp.lua").write_text(script)

    def _write_workflow(self):
        actions = [
            {"enrich": {"lookup-file": "owners.csv", "match": {"host": "host"}, "add": {"owner": "owner"}}},
            {"script": {"load": "stamp.lua", "let": {"mark": "stamp()"}}},
        ]
        steps = {}
        for reader, names in self.inputs.items():
            path = names[0] if len(names) == 1 else f"in/{reader}-*.jsonl"
            files = {"path": path, "json": True, "follow": self.follows}
            steps[reader] = {"input": {"files": files}, "actions": actions}
        steps |= {output.name: output.step() for output in self.outputs}
        document = json.loads(json.dumps({"name": "flow", "steps": steps}))  # so that YAML has no aliases
        (self.checkout / "flow.lyft.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
        self.disk.after_user()

    def _event(self):
        id = f"{CANARY}-{next(self._numbers):03}".encode()
        self.events[id] = b'{"id":"%s","host":"web"}' % id
        return self.events[id] + b"\n"

    def _scribble(self):
        line = b'{"note":%d}' % next(self._numbers)
        self.scribbles.add(line)
        return line + b"\n"

    def change_script(self):
        self.say("change the script")
        self._touch(self.every_output)
        self._write_script()

    def add_output(self):
        self._draw_output(self.chance.choice(list(self.inputs)))
        self._write_workflow()

    def replace_output(self, output=None):
        output = output or self.chance.choice(self.outputs)
        self.say("drop", output.name, "from the workflow")
        self.outputs.remove(output)
        self.former_outputs.append(output)
        self._draw_output(output.reader)
        self._write_workflow()

    def replace_every_output(self):
        for output in list(self.outputs):
            self.replace_output(output)

    # Choosing what to be careless with

    def _touch(self, outputs):
        for output in outputs:
            output.is_touched = True

    def _output_file(self):
        """An output, and a name of one of its files, wherever that is by now."""
        choices = [
            (output, name)
            for output in self.every_output
            for file in self.disk.files.values()
            if file.output == output.name and file.origin is not Origin.COPY
            for name in file.names
        ]
        return self.chance.choice(choices) if choices else (None, None)

    def _new_name(self, path):
        names = [
            f"{path.name}.1",
            f"{path.name}.bak",
            f"{path.stem}.2{path.suffix}",
            f"saved{next(self._numbers)}",
        ]
        far = [self.root / "attic" / path.name, self.root / "attic" / names[-1]]
        return self.chance.choice(
            [it for it in [*map(path.with_name, names), *far] if not (it.exists() or it.is_symlink())]
        )

    def harm_output(self):
        output, path = self._output_file()
        if output:
            self._touch([output])
            moves = [self._hard_link, self._swap_for_link, self._write_over, *self._file_moves()]
            self.chance.choice(moves)(path, self._scribble)

    def harm_input(self):
        reader = self.chance.choice(list(self.inputs))
        path = self.checkout / self.chance.choice(self.inputs[reader])
        if path.is_file() and not path.is_symlink():
            self._touch(it for it in self.every_output if it.reader == reader)
            self.chance.choice([self._delete, self._write_over, *self._file_moves()])(path, self._event)

    def harm_folder(self):
        _, path = self._output_file()
        folders = [it for it in path.parents[:2] if self.root in it.parents] if path else []
        folders = [it for it in folders if it.name != "attic" and it != self.checkout]
        folder = self.chance.choice([*folders, *folders, self.checkout / "in"]).resolve()
        if folder.is_dir():
            self._touch(self.every_output)
            moves = [self._move, self._move, self._delete, self._swap_for_link, self._swap_for_copy]
            self.chance.choice(moves)(folder, None)

    def _file_moves(self):
        edits = [self._append, self._edit_in_place, self._sed, self._empty]
        return [self._move, self._move, self._compress, self._delete, self._swap_for_copy, *edits]

    # Moves on one file or folder. `new_line` gives a line that suits the file.

    def _move(self, path, new_line=None):
        self.say("mv", path, target := self._new_name(path))
        path.rename(target)
        self._undoable.append((target, path))
        return target

    def _copy(self, path, target):
        self.say("cp -a", path, target)
        if path.is_dir():
            shutil.copytree(path, target, symlinks=True)
        else:
            shutil.copy2(path, target)

        def origin_of(copy):
            is_own = self.disk.at(path / copy.relative_to(target)).origin is Origin.OWN
            return Origin.OWN if is_own else Origin.COPY

        self.disk.after_user(origin_of)

    def _delete(self, path, new_line=None):
        self.say("rm -r", path)
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.disk.after_user()

    def _replace(self, path, target, content):
        file = self.disk.at(path)
        # What is made from a second name of a file that stays at home is a copy, as from `cp`.
        is_a_link = path != file.home and file.home in file.names
        origin = (Origin.COPY if is_a_link else Origin.REMADE) if file.origin is Origin.MADE else file.origin
        (draft := path.with_name("draft")).write_bytes(content)
        path.unlink()
        draft.rename(target)
        self.disk.after_user(lambda new: origin)

    def _compress(self, path, new_line):
        target = path.with_name(f"{path.name}.gz")
        if self._is_plain(path) and not target.exists():
            self.say("gzip", path)
            self._replace(path, target, gzip.compress(path.read_bytes()))

    def _hard_link(self, path, new_line):
        self.say("ln", path, target := self._new_name(path))
        target.hardlink_to(path)

    def _swap_for_link(self, path, new_line):
        path.symlink_to(target := self._move(path))
        self.say("ln -s", target, path)

    def _swap_for_copy(self, path, new_line):
        """As a restore from a backup does, this leaves the same bytes in a new inode."""
        self._copy(path, backup := self._new_name(path))
        self._delete(path)
        self._copy(backup, path)

    def _write_over(self, path, new_line):
        self._delete(path)
        self.say("echo new >", path)
        path.write_bytes(new_line())

    def _is_plain(self, path):
        return not path.read_bytes().startswith(b"\x1f\x8b")

    def _append(self, path, new_line):
        if self._is_plain(path):
            self.say("echo new >>", path)
            with path.open("ab") as file:
                file.write(new_line())

    def _edited(self, path, new_line):
        return new_line() + path.read_bytes().partition(b"\n")[2]

    def _edit_in_place(self, path, new_line):
        if self._is_plain(path):
            self.say("change the first line in place:", path)
            path.write_bytes(self._edited(path, new_line))

    def _sed(self, path, new_line):
        if self._is_plain(path):
            self.say("sed -i 1cnew", path)
            self._replace(path, path, self._edited(path, new_line))

    def _empty(self, path, new_line):
        self.say(": >", path)
        path.write_bytes(b"")

    # Other moves

    def put_back(self):
        """Undo a move, or restore a backup, if its place is free."""
        for source, path in reversed(self._undoable):
            if source.exists() and path.parent.is_dir() and not (path.exists() or path.is_symlink()):
                self.say("mv", source, path)
                self._touch(self.every_output)
                source.rename(path)
                return

    def point_link_elsewhere(self):
        (volume := self.root / f"volume{next(self._numbers)}").mkdir()
        self.say("ln -sfn", volume, link := self.checkout / "link")
        self._touch(it for it in self.every_output if it.options["path"].startswith("link/"))
        link.unlink()
        self.disk.after_user()
        link.symlink_to(volume)

    def add_own_file(self):
        output, path = self._output_file()
        if output:
            run = path.name.partition("-")[0]
            names = [f"{path.name}.1", f"{path.stem}.parquet", f"{path.stem}.9.jsonl", f"{run}-notes.jsonl"]
            own = path.with_name(self.chance.choice([*names, "notes.txt", ".notes.sign", ".lyftctl-notes"]))
            if not (own.exists() or own.is_symlink()):
                self.say("echo mine >", own)
                own.write_bytes(self._scribble())

    def back_up(self):
        output, path = self._output_file()
        if output:
            self._copy(path, backup := self._new_name(path))
            self._undoable.append((backup, path))

    def add_symlink(self):
        output, path = self._output_file()
        if output:
            self.say("ln -s", path, link := self._new_name(path))
            link.symlink_to(path)

    def copy_state(self):
        self.say("cp -a", self.state, copy := self.root / f"state{next(self._numbers)}")
        shutil.copytree(self.state, copy)
        self.state_copies.append((self.root, copy, self.disk.of_the_deployment()))

    def move_state(self):
        self.say("mv", self.state, target := self.root / f"state{next(self._numbers)}")
        self.state = self.state.rename(target)

    def copy_checkout(self):
        self._copy(self.checkout, copy := self.root / f"clone{next(self._numbers)}")
        self.homes_in_clone[copy] = {rebased(it, self.checkout, copy) for it in self.disk.homes}
        if (copy / "state").exists():
            self.state_copies.append((copy, copy / "state", self.disk.of_the_deployment()))

    def move_checkout(self):
        old, new = self.checkout, self.root / f"checkout{next(self._numbers)}"
        self.say("mv", old, new)
        self._touch(self.every_output)
        self.checkouts.append(old.rename(new))
        self.state = rebased(self.state, old, new)
        self.disk.homes |= {rebased(it, old, new) for it in self.disk.homes}
