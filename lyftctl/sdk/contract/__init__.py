"""The tests that every input and output must pass, for pytest to run.

Subclass `InputContract` or `OutputContract` under a name that begins with `Test`, and fill in the methods
that describe your connector. Each test runs the real `lyftctl` command and real jobs in a temporary folder.
A test whose optional method you leave out is skipped, with the reason.
"""

from lyftctl.sdk.contract.common import SECRET
from lyftctl.sdk.contract.inputs import InputContract
from lyftctl.sdk.contract.outputs import OutputContract

__all__ = ["SECRET", "InputContract", "OutputContract"]
