"""The module that TVM was about to compile, with its ops lowered to loops."""

from collections.abc import Callable
from typing import Any
from unittest import mock

import tvm
from tvm import relax


def generated_code(compiled: Callable[..., Any], *arguments: Any) -> str:
    with mock.patch.object(tvm, "compile", wraps=tvm.compile) as compile_:
        compiled(*arguments)
    return relax.transform.LegalizeOps()(compile_.call_args[0][0]).script()
