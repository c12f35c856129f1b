"""The graph that ONNX Runtime's optimizers made."""

import os
from collections.abc import Callable
from typing import Any
from unittest import mock

import onnx
import onnxruntime as ort


def generated_code(compiled: Callable[..., Any], *arguments: Any) -> str:
    options = ort.SessionOptions()
    options.optimized_model_filepath = os.path.join(os.environ["MISFUSE_SCRATCH"], "optimized.onnx")
    with mock.patch.object(ort, "SessionOptions", lambda: options):
        compiled(*arguments)
    return onnx.printer.to_text(onnx.load(options.optimized_model_filepath).graph)
