"""Asks Inductor which ops it decomposes and lowers, and turns the patterns that it registers into graph text."""

import importlib
import inspect
import itertools
import warnings
from random import Random
from typing import Any

import torch
from torch._inductor import pattern_matcher

from fuzzer.targets.frameworks.torch.runtime.pattern_examples import Example
from fuzzer.targets.frameworks.torch.runtime.transcript import Transcribing, Transcript
from fuzzer.targets.native.runtime.skipping import skipping_errors

PASSES = ("joint_graph", "post_grad", "pre_grad", "split_cat")
EXAMPLES_TRIED, EXAMPLES_KEPT = 30, 3
LARGEST_SIZE = 16


def registrations() -> tuple[list[dict[str, Any]], list[Any]]:
    """Gives the arguments of each replacement that is registered with a search function, and each written pattern.

    Nothing is really registered, which saves tracing the functions.
    """
    replacements: list[dict[str, Any]] = []
    entries: list[Any] = []
    for name in ("register_replacement", "gen_register_replacement"):

        def note(*args: Any, signature: Any = inspect.signature(getattr(pattern_matcher, name)), **kwargs: Any) -> None:  # noqa: B008
            replacements.append(signature.bind(*args, **kwargs).arguments)

        setattr(pattern_matcher, name, note)
    pattern_matcher.PatternEntry.register = lambda entry, *_, **__: entries.append(entry)
    for name in PASSES:
        with skipping_errors():
            module = importlib.import_module(f"torch._inductor.fx_passes.{name}")
            if name != "post_grad":  # it would add oneDNN's thousands of patterns, whose ops no graph can name
                module.lazy_init()
    return replacements, entries


def example_for(example: Any, has_one_size: bool) -> Any:
    """A tensor of rank 0 is how a search function is traced with a Python number.

    If all axes have one size, a graph stays valid when its axes are taken in another order.
    """
    if not torch.is_tensor(example):
        return example
    if example.dim() == 0:
        return 2.0
    sizes = [4 if size > (1 if has_one_size else LARGEST_SIZE) else size for size in example.shape]
    return torch.ones(sizes, dtype=example.dtype)


def search_text(registration: dict[str, Any], has_one_size: bool) -> str:
    """Raises if the search function cannot be written as a graph, or draws random numbers."""
    numbers = registration.get("scalar_workaround") or {}
    examples = iter(registration["example_inputs"])
    function = registration["search_fn"]
    parameters = inspect.signature(function).parameters
    arguments = [numbers[name] if name in numbers else example_for(next(examples), has_one_size) for name in parameters]
    transcript, state = Transcript(), torch.get_rng_state()
    with Transcribing(transcript):
        result = function(*arguments)
    if not torch.equal(state, torch.get_rng_state()):
        raise ValueError("it has no one result")
    return transcript.ending_with(result)


def patterns() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    replacements, entries = registrations()
    for registration, has_one_size in itertools.product(replacements, (True, False)):
        with skipping_errors():
            text = search_text(registration, has_one_size)
            found.setdefault(registration["search_fn"].__name__.lstrip("_"), []).append(text)
    for entry in entries:
        texts: list[str] = []
        for seed in range(EXAMPLES_TRIED):
            with skipping_errors():
                texts.append(Example(Random(seed)).text(entry.pattern))
            if len(texts) == EXAMPLES_KEPT:
                break
        if texts:
            found.setdefault(entry.handler.__name__.lstrip("_"), []).extend(texts)
    return {name: list(dict.fromkeys(texts)) for name, texts in found.items()}


def short_names(ops: Any) -> list[str]:
    return sorted({str(getattr(op, "overloadpacket", op)) for op in ops if str(op).startswith("aten.")})


def harvest() -> dict[str, Any]:
    warnings.simplefilter("ignore")
    found = patterns()
    from torch._inductor import decomposition, lowering

    return {
        "patterns": found,
        "decomposed": short_names(decomposition.select_decomp_table()),
        "lowered": short_names(op for op in lowering.lowerings if op not in lowering.fallbacks),
    }
