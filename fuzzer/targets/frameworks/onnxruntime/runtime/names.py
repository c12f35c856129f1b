"""Which of ONNX's ops are tensor ops: those of the standard domain that take no subgraph, file, text or sequence."""

import re
from typing import Any

import onnx

NO_TENSOR_OP = re.compile("ImageDecoder|Sequence(?!$)|ToSequence|FromSequence|Optional|String|Regex|TfIdf|^Constant$")


def tensor_ops() -> dict[str, Any]:
    """Each by its full name."""
    return {
        f"onnx.{schema.name}": schema
        for schema in onnx.defs.get_all_schemas()
        if schema.domain == ""
        and not NO_TENSOR_OP.search(schema.name)
        and all(attribute.type != onnx.defs.OpSchema.AttrType.GRAPH for attribute in schema.attributes.values())
    }
