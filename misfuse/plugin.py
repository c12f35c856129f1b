"""What a third party needs to add a framework. docs/reference/plugins.md says which fields of each are public."""

from fuzzer.targets.emit.common import from_template
from fuzzer.targets.emit.constants import numpy_constant
from fuzzer.targets.emit.lowering import Call, Lowering, Unsupported
from fuzzer.targets.framework import Framework, IssueForm, Mode

__all__ = ["Call", "Framework", "IssueForm", "Lowering", "Mode", "Unsupported", "from_template", "numpy_constant"]
