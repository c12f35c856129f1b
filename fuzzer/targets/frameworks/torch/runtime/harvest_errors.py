"""Turns OpInfo's error inputs, which are calls that eager must refuse, into graph text."""

import contextlib
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

from fuzzer.targets.frameworks.torch.runtime.harvest import Recorder, Sample, drawn, load_op_db, name_of
from fuzzer.targets.frameworks.torch.runtime.names import tensor_ops
from fuzzer.targets.native.runtime.skipping import skipping_errors

# Whole families of ops share their error inputs. A few of the ops that give one message are enough.
MOST_WITH_ONE_MESSAGE = 4
# Python's binding raises these before any compiler sees the call.
OF_THE_BINDING = re.compile(r"\(\): argument|invalid combination|missing \d+ required|unexpected keyword")


def result_names(info: Any) -> str:
    """A call that raises shows nothing of its results, so a valid call tells how many there are."""
    sample = next(iter(info.sample_inputs("cpu", min(info.dtypes, key=lambda dtype: "float32" not in str(dtype)))))
    result = info.op(sample.input, *sample.args, **sample.kwargs)
    return "".join(f"y{at}, " for at in range(len(result))) if isinstance(result, (tuple, list)) else "y"


def refused_call(info: Any, sample: Any, names: dict[Any, list[str]]) -> tuple[str, str]:
    """Gives the text of the call's inputs and of the call, and eager's message. Raises if there is no such call."""
    calls = [(info.op, (sample.input, *sample.args), sample.kwargs)]
    if not name_of(info.op, info.name, names):
        with contextlib.suppress(Exception), Recorder() as recorder:
            info.op(sample.input, *sample.args, **sample.kwargs)
        calls = recorder.calls
    function, args, kwargs = [call for call in calls if name_of(call[0], info.name, names)][-1]
    text = Sample(name_of(function, info.name, names), args, kwargs).text
    try:
        function(*args, **kwargs)
    except Exception as error:
        return text, str(error)
    raise ValueError("eager takes it")


def error_texts(info: Any, names: dict[Any, list[str]], messages: "Counter[str]") -> Iterator[str]:
    results = result_names(info)
    for error_input in info.error_inputs("cpu"):
        with skipping_errors():
            text, message = refused_call(info, error_input.sample_input, names)
            words = re.sub(r"\d+", "", message)
            messages[words] += 1
            if messages[words] <= MOST_WITH_ONE_MESSAGE and not OF_THE_BINDING.search(message):
                inputs, _, call = text.rpartition("output(")
                yield f"{inputs}{results} = {call[:-1]}  # -> raises\noutput({results})"


def harvest() -> dict[str, list[str]]:
    warnings.simplefilter("ignore")
    names: dict[Any, list[str]] = {}
    for name, function in tensor_ops().items():
        names.setdefault(function, []).append(name)
    entries: dict[str, list[str]] = {}
    messages: Counter[str] = Counter()
    for info in load_op_db():
        drawn.clear()
        # OpInfo calls a reflected operator, such as __radd__, on a Python number, which no program does.
        if info.error_inputs_func and not info.name.startswith("__r") and "as_strided" not in info.name:
            with skipping_errors():
                for text in error_texts(info, names, messages):
                    entries.setdefault(info.full_name, []).append(text)
    return entries
