"""What a third party needs to add a framework. docs/plugins.md says which fields of each are public."""

from fuzzer.targets.framework import Call, Framework, IssueForm, Line, Mode, Unsupported
from fuzzer.targets.lines import numpy_constant, written

__all__ = ["Call", "Framework", "IssueForm", "Line", "Mode", "Unsupported", "numpy_constant", "written"]
