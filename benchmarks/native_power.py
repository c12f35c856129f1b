"""How many planted faults the reference for native calls catches, and what each rule that excuses something hides.

Usage: python benchmarks/native_power.py [GRAPHS_PER_GROUP]
       python benchmarks/native_power.py aimed [GRAPHS_PER_RULE]

Each graph is a campaign's own, with all its calls. PyTorch runs it eagerly, while a dispatch mode spoils the result
of one ATen op in the forward or the backward pass. A relative error of 1e-4 counts if it moves some element of an
output by at least half that share of the element's own size. A wrong index counts if it changes some output at all.
Neither counts in an element that is zero in theory, which a run in float64 tells. A fault is caught only if the
verdict is a finding. The seed is fixed.

The last table is from graphs that are aimed at each rule, and `aimed` prints only that. The benchmark fails if a rule
in the code has no row there.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np
from aimed import GRAPHS, add_aimed, quantized_cases
from excuses import HEADINGS, Costs
from harness import table

from fuzzer.graph.graph import Graph
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import FLOATS, Array, GraphError
from fuzzer.targets.native.catalogue import Catalogue
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import install, parse_target
from mutators.generate.draft import Options
from mutators.generate.generator import with_inputs
from mutators.generate.native import new_native_graph
from mutators.generate.samples import Samples
from mutators.mutate.arguments import with_gradients
from oracles.examiner import Examiner
from oracles.judge import differs, judge
from oracles.native.reference import NativeReference

SEED = 2024
ERROR = 1e-4
QUANTIZED_GRAPHS = 40
GRAPHS_PER_RULE = 5
FAULTS = ("relative error", "wrong index")
_PLANT = Path(__file__).with_name("runtime").joinpath("plant_in_torch.py").read_text()
# Each follows a generated graph. `row` is that graph's output with one axis, and `hidden` is a mask of its size.
MASKS = (
    "end = torch.softmax(torch.masked_fill(row, hidden, -inf), 0)",
    "end = torch.softmax(row + torch.masked_fill(zeros_like(row), hidden, -inf), 0)",
    "end = torch.log_softmax(row + torch.masked_fill(zeros_like(row), hidden, -1e9), 0)",
    "end = torch.masked_fill(row, hidden, -1e9)",
    "keys = tanh(row)[None, None, :, None]\n"
    "end = torch.nn.functional.scaled_dot_product_attention(keys, keys, keys, attn_mask=logical_not(hidden)[None])",
)
SIZES = ("end = row * scales", "end = torch.cat([row, constant((1,), 'float32', values=1e12)])")
GROUPS = {"catalogue": (), "masks": MASKS, "very different sizes": SIZES}


def with_ending(examiner: Examiner, rng: Random, graph: Graph, ending: str) -> Graph:
    """The graph with more ops behind its first output, which are then its only output."""
    name = graph.outputs[0]
    size = graph.type_of(name).size
    if graph.type_of(name).dtype != "float32" or not 2 < size <= 512:
        raise GraphError("this output takes no mask")
    hidden = [False, True, *(rng.random() < 0.6 for _ in range(size - 3)), False]
    scales = [10.0 ** rng.randint(-8, 8) for _ in range(size)]
    lines = [
        *(line for line in to_text(graph).splitlines() if not line.startswith(("output(", "again("))),
        f"row = torch.reshape({name}, (-1,))",
        f"hidden = constant(({size},), 'bool', values={hidden})",
        f"scales = constant(({size},), 'float32', values={scales})",
        ending,
        "output(end)",
    ]
    return examiner.parse("\n".join(lines))


def graphs_of(examiner: Examiner, options: Options, group: str, *, gradients: bool) -> Iterator[tuple[Random, Graph]]:
    for number in range(10**6):
        rng = Random(f"{SEED}:{group}:{gradients}:{number}")
        with suppress(GraphError):
            graph, _ = new_native_graph(rng, options, gradients=False)
            if endings := GROUPS.get(group):
                graph = with_ending(examiner, rng, graph, rng.choice(endings))
            if gradients and any(node.is_write for node in graph.ops):
                continue
            yield rng, with_inputs(rng, with_gradients(rng, graph) if gradients else graph, options)


def planted(examiner: Examiner, graph: Graph, fault: tuple[int, str, str] | None) -> Outcome:
    return examiner.session.run(graph, examiner.baseline, addition=f"\n\nFAULT = {fault!r}\n{_PLANT}")


def shows(reference: NativeReference, clean: Outcome, faulty: Outcome, fault: str) -> bool:
    for call, (ours, theirs) in enumerate(zip(clean.calls[:-1], faulty.calls, strict=False)):
        if any(a.shape != b.shape for a, b in zip(ours, theirs, strict=True)):
            return True
        moved = [moved_elements(a, b, fault) for a, b in zip(ours, theirs, strict=True)]
        if not any(part.any() for part in moved):
            continue
        wide = next(iter(reference.runs.shadows(call, "wide", range(1)).runs), ours)
        if any((part & ~is_residue(a, exact)).any() for part, a, exact in zip(moved, ours, wide, strict=True)):
            return True
    return False


def moved_elements(clean: Array, faulty: Array, fault: str) -> Array:
    before, after = clean.astype(np.float64), faulty.astype(np.float64)
    if fault == "relative error":
        return differs(clean, faulty) & (np.abs(after - before) >= ERROR / 2 * np.abs(before))
    return differs(clean, faulty)


def is_residue(clean: Array, exact: Array) -> Array:
    """Whether a float is only what rounding has left of a zero, as the gradient of a softmax's sum is."""
    if clean.shape != exact.shape or clean.dtype.name not in FLOATS:
        return np.zeros(clean.shape, bool)
    return np.asarray(np.abs(exact) < np.abs(clean.astype(np.float64)) / 100)


def faulty_runs(
    examiner: Examiner, rng: Random, graph: Graph, faults: tuple[str, ...], fits: Callable[[bool, str], bool]
) -> Iterator[tuple[str, Outcome]]:
    """One run for each kind of fault, if it shows. `fits` takes an op's pass and dtype."""
    clean, reference = planted(examiner, graph, None), examiner.reference(graph)
    for fault in faults if clean.status == "ran" and reference.is_native else ():
        ops = [
            (at, name, fault)
            for at, (name, is_backward, dtype, size) in enumerate(clean.answer[0])
            if fits(is_backward, dtype) and size > (fault == "wrong index")
            if fault == "wrong index" or dtype == "float32"
        ]
        faulty = planted(examiner, graph, rng.choice(ops)) if ops else clean
        if faulty.status == "ran" and shows(reference, clean, faulty, fault):
            yield fault, faulty


def power(examiner: Examiner, samples: Samples, group: str, count: int, *, gradients: bool) -> Iterator[list[object]]:
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    options = Options(dtypes=("float32",), samples=samples)
    for rng, graph in graphs_of(examiner, options, group, gradients=gradients):
        wanted = tuple(fault for fault in FAULTS if tallies[fault].total() < count)
        if not wanted:
            break
        reference = examiner.reference(graph)
        for fault, faulty in faulty_runs(examiner, rng, graph, wanted, lambda is_back, _: is_back == gradients):
            judgement = judge(reference, faulty)
            tallies[fault][judgement.result.value] += 1
    for fault, tally in tallies.items():
        shares = [f"{tally[result] / count:.1%}" for result in ("failed", "not checked", "passed")]
        yield [group, "backward" if gradients else "forward", fault, count, *shares]


def costs(examiner: Examiner, samples: Samples, count: int) -> Costs:
    """On graphs of every dtype. A few more interpolate bytes, since too few would by chance."""
    found = Costs()
    focus = Options(dtypes=("uint8",), samples=samples, native_focus=("torch.nn.functional.interpolate",))
    groups = [(Options(samples=samples), False, 3 * count), (Options(samples=samples), True, count)]
    for options, gradients, size in [*groups, (focus, False, count // 5)]:
        graphs = graphs_of(examiner, options, "costs", gradients=gradients)
        for _, (rng, graph) in zip(range(size), graphs, strict=False):
            runs = faulty_runs(examiner, rng, graph, (*FAULTS, "lost nan"), lambda *_: True)
            faults = [*(faulty for _, faulty in runs), Outcome("error", message="planted")]
            found.add(examiner, graph, faults, examiner.baseline)
    return found


def session_of(framework: str) -> Session:
    return Session(install([parse_target(framework)], {}, "cpu")[0])


def measure_random_graphs(count: int) -> None:
    with session_of("torch") as session:
        examiner = Examiner(session)
        samples = Samples(Catalogue(session).entries(), examiner.eager, examiner.parse)
        rows = [
            row
            for group in GROUPS
            for gradients in (False, True)
            for row in power(examiner, samples, group, count, gradients=gradients)
        ]
        table(["Graphs", "Pass", "Fault", "Counted", "Caught", "Not checked", "Passed"], rows)
        found = costs(examiner, samples, count)
    with session_of("onnxruntime") as session:
        examiner = Examiner(session)
        for graph, faulty in quantized_cases(examiner, Random(SEED), min(count, QUANTIZED_GRAPHS)):
            found.add(examiner, graph, faulty, examiner.baseline)
    print()
    table(HEADINGS, list(found.rows()))
    print()


def measure_aimed_graphs(count: int) -> None:
    found = Costs()
    for framework in GRAPHS:
        with session_of(framework) as session:
            add_aimed(found, Examiner(session), SEED, count)
    table(HEADINGS, list(found.rows()))
    if rules := found.unmeasured():
        sys.exit("\n".join(["No graph in benchmarks/aimed.py measures these rules:", *rules]))


def main() -> None:
    np.seterr(all="ignore")
    if sys.argv[1:2] == ["aimed"]:
        measure_aimed_graphs(int(sys.argv[2]) if sys.argv[2:] else GRAPHS_PER_RULE)
        return
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    measure_random_graphs(count)
    measure_aimed_graphs(min(count, GRAPHS_PER_RULE))


if __name__ == "__main__":
    main()
