"""Plugins in a folder of their own, which only the commands that have it on their PYTHONPATH see."""

import shutil
import textwrap


class Packages:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)

    def install(self, source, version="1.0", name="acme", **groups):
        """Writes the files that pip would. `actions={"tag": "Tag"}` offers that class of the source."""
        self.uninstall(name)
        (self.folder / f"{name}.py").write_text("from lyftctl.sdk import *\n" + textwrap.dedent(source))
        (info := self.folder / f"{name}-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        sections = (
            f"[lyftctl.{group}]\n" + "".join(f"{key} = {name}:{target}\n" for key, target in offers.items())
            for group, offers in groups.items()
        )
        (info / "entry_points.txt").write_text("".join(sections))

    def uninstall(self, name="acme"):
        for folder in [*self.folder.glob(f"{name}-*.dist-info"), *self.folder.glob("__pycache__")]:
            shutil.rmtree(folder)
        (self.folder / f"{name}.py").unlink(missing_ok=True)
