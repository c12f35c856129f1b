"""Keeps ONNX Runtime on the GPU. Left alone, it only warns of a provider that fails to load, and takes the CPU's."""

import os
from typing import Any

import onnx
import onnxruntime as ort


def cuda_providers() -> list[Any]:
    # Its search for the quickest convolution may pick Winograd's or an FFT, which round otherwise than a sum.
    cuda = {"use_tf32": 0, "cudnn_conv_algo_search": "DEFAULT", "gpu_mem_limit": os.environ.get("GPU_BYTES", 2**62)}
    return [("CUDAExecutionProvider", cuda)]


def cuda_session(model: Any, options: Any, disabled: Any = ()) -> Any:
    if "CUDAExecutionProvider" not in ort.get_available_providers():
        raise RuntimeError("this build has no CUDA provider")
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    started = ort.InferenceSession(model, options, cuda_providers(), disabled_optimizers=disabled, enable_fallback=0)
    if "CUDAExecutionProvider" not in started.get_providers():
        raise RuntimeError("its CUDA provider did not load")
    # Nodes without a CUDA kernel go to the CPU. Older releases do not say which.
    assigned = {part.ep_name for part in getattr(started, "get_provider_graph_assignment_info", list)()}
    if assigned and "CUDAExecutionProvider" not in assigned:
        raise RuntimeError("no output was computed on the GPU")
    return started


def runs_on_gpu() -> bool:
    text = '<ir_version: 10, opset_import: ["" : 21]> g (float x) => (float y) { y = Neg(x) }'
    return bool(cuda_session(onnx.parser.parse_model(text).SerializeToString(), ort.SessionOptions()))


ort.preload_dlls()
