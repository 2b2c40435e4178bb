from pathlib import Path
from textwrap import dedent

import pytest

from lyftctl.control.workflow import Inputs, load
from lyftctl.model.errors import LyftError


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    """Loads a text as w.lyft.yaml, in a working folder of its own."""
    monkeypatch.chdir(tmp_path)

    def run(text, prefix="", variables=None):
        file = Path("w.lyft.yaml")
        file.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        [workflow] = load(file, Inputs(prefix, variables or {}), lambda name: f"run-of-{name}")
        return workflow

    return run


@pytest.fixture
def faults(loaded):
    """The problems of a text, each as `line: message (hint)`."""

    def run(text, **inputs):
        with pytest.raises(LyftError) as caught:
            loaded(text, **inputs)
        return [
            ("" if p.file in (None, "w.lyft.yaml") else f"{p.file}:")
            + f"{p.line}: {p.message}"
            + (f" ({p.hint})" if p.hint else "")
            for p in caught.value.problems
        ]

    return run
