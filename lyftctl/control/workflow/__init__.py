"""From YAML, and the files that it refers to, to a checked workflow."""

from lyftctl.control.workflow.loader import Inputs, load
from lyftctl.control.workflow.reading import Reader
from lyftctl.control.workflow.typed import Part, Step, Workflow
from lyftctl.control.workflow.variables import read_variables

__all__ = ["Inputs", "Part", "Reader", "Step", "Workflow", "load", "read_variables"]
