"""The canary: NumPy posing as a compiler. Each faulty mode has one fault PLANTED in it, so none is a real bug.

It lets a test, or a new user, drive the whole pipeline in seconds.
"""

from fuzzer.graph.graph import Graph
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.framework import Framework, Writing
from fuzzer.targets.framework import Installation as Installation
from fuzzer.targets.framework import Process as Process
from fuzzer.targets.frameworks.canary.faults import FAULTY_MODES, MODES_FOR_OBJECTS
from fuzzer.targets.frameworks.canary.table import TABLE, constant, wrap_result
from fuzzer.targets.mode import UNCOMPILED, Code, Compilation, Mode, Options
from fuzzer.targets.objects.support import ObjectSupport

_HELPERS = runtime_file(__name__, "helpers")


def _compile(options: Options, _graph: Graph) -> Code:
    """With the option `compile_seconds`, every compile takes that long and uses no CPU."""
    if seconds := options.get("compile_seconds"):
        return Code("model", f"time.sleep({seconds!r})")
    return Code("model")


FRAMEWORK = Framework(
    name="canary",
    about="NumPy with PLANTED faults; its findings are not real bugs",
    module="numpy",
    tested_version=None,
    requirements=lambda _version, _device: [],
    imports=_HELPERS.imports,
    helpers=_HELPERS.body,
    table=TABLE,
    constant=constant,
    scalar=lambda text, dtype: f'np.array({text}, "{dtype}")',
    modes=(
        Mode("plain", "NumPy, op by op", UNCOMPILED, devices=("cpu",)),
        Mode(
            "clean",
            "the same again, with no fault",
            Compilation(_compile, takes_options=True, takes_objects=True),
            devices=("cpu",),
        ),
        *FAULTY_MODES,
        *MODES_FOR_OBJECTS,
    ),
    lacks={"bfloat16": "NumPy has no bfloat16"},
    objects=ObjectSupport("np.roll"),
    planted=True,
    writing=Writing(
        immutable=lambda _graph, _memory: set(), wrap_result=wrap_result, has_strides=True, overwrite="{0}[...] = {1}"
    ),
)
