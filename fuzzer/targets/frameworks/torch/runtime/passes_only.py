"""A back end that runs Inductor's decompositions and graph passes, and then the FX graph eagerly."""

from typing import Any
from unittest import mock

import torch
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import compile_fx, pattern_matcher
from torch._inductor.virtualized import V


def run_passes(graph: Any, inputs: Any, is_inference: bool = False, **_: Any) -> Any:
    compile_fx.view_to_reshape(graph)
    with torch.no_grad():
        fake_mode = compile_fx.fake_tensor_prop(graph, inputs)
    # These patterns put lowerings into the graph, which only Inductor can run.
    with V.set_fake_mode(fake_mode), mock.patch.object(pattern_matcher.LoweringPatternEntry, "apply", lambda *_: None):
        compile_fx._recursive_post_grad_passes(graph, is_inference=is_inference)
    graph.recompile()
    return make_boxed_func(graph.forward)


def passes_only(graph: Any, inputs: Any) -> Any:
    return compile_fx.compile_fx(graph, inputs, inner_compile=run_passes)
