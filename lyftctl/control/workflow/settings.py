"""`lyftctl.yaml`: what holds for every workflow in its folder."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from lyftctl.control.workflow.document import Document
from lyftctl.control.workflow.groups import CheckpointStore, Group
from lyftctl.control.workflow.reading import Reader
from lyftctl.control.workflow.typed import Step
from lyftctl.control.workflow.validation import validate
from lyftctl.model.errors import LyftError
from lyftctl.model.manifest import Placement
from lyftctl.sdk.net import urls
from lyftctl.sdk.options import Name, Options

FILE = "lyftctl.yaml"


def _host_and_port(text: str) -> str:
    if not re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):\d{1,5}", text):
        raise ValueError("expected an exact host and port, such as api.example:443")
    return text.lower()


class Settings(Options):
    """`lyftctl.yaml`, beside the workflows."""

    egress: list[Annotated[str, AfterValidator(_host_and_port)]] | None = None
    """The only `host:port` pairs that jobs may reach, checked at plan and at each connection. The
    server that `checkpoints` names need not be repeated here."""
    groups: dict[Name, Group] = {}
    """The places that a step's `group` can name: each is `local`, or `nomad` with its options."""
    checkpoints: CheckpointStore | None = None
    """Where a workflow with any job on Nomad keeps its checkpoints. Others keep them in the state."""

    def placement(self, group: str | None) -> Placement | None:
        """None on this machine."""
        cluster = self.groups.get(group) if group else None
        return cluster.nomad.placement() if cluster else None


def read_settings(folder: Path, read: Reader) -> Settings:
    try:
        read(folder / FILE)
    except FileNotFoundError:
        return Settings()
    document = Document.from_yaml(folder / FILE, read)
    data = {} if document.data is None else document.data
    settings = validate(document, Settings, data, ())
    if settings and "egress" in data and settings.egress is None:
        document.report(
            ("egress",), "must be a list", "`egress: []` allows nothing; leave it out to allow all"
        )
    if settings is None or document.problems:
        raise LyftError(document.problems)
    return settings


def check_egress(document: Document, steps: Iterable[Step], settings: Settings) -> None:
    for part in (part for step in steps for part in step.parts()) if settings.egress is not None else ():
        for problem in part.component.egress_problems():
            document.report(part.where + problem.option, problem.message)
        for option, url in part.component.endpoints():
            if not urls.is_secret(url) and (
                refused := urls.refusal(urls.host_and_port(url), settings.egress)
            ):
                document.report(part.where + option, refused)
