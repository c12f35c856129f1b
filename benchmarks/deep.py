"""Power and false alarms on networks of about a hundred ops, and power on long sums.

Usage: python benchmarks/deep.py power [NETWORKS_PER_FAMILY [SEED]]
       python benchmarks/deep.py sums [SEED]
       python benchmarks/deep.py alarms [NETWORKS_PER_TARGET [SEED]]

`power` plants a relative error in one inner op, and counts as power.py does. `alarms` runs the real compilers.
"""

import sys
from collections import Counter
from functools import partial
from random import Random
from statistics import median

import numpy as np
from harness import table
from networks import FAMILIES, network
from power import moves, outputs_of, pairs, scaled, with_fault

from fuzzer.graph.rewrite.subgraphs import windows
from fuzzer.graph.text.parser import parse
from fuzzer.graph.types import cast
from fuzzer.targets.allowances import EVERYWHERE
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import install, parse_target
from oracles.examiner import Examiner
from oracles.judge import judge, resolution
from oracles.lazy import passes_lazily
from oracles.portable import PortableReference

ERRORS = {"float32": (1e-3, 1e-4), "float16": (1e-1, 1e-2), "bfloat16": (3e-1, 1e-1)}
FAULTS_PER_NETWORK = 5
TARGETS = ("torch:inductor", "jax:jit", "onnxruntime:all")
MILLION = "input((1000000,), 'float32', seed={}, kind='uniform', low={}, high=1)"


def is_caught(reference, faulty):
    """As a campaign judges it."""
    outcome = Outcome("ran", outputs_of(faulty))
    return not passes_lazily(reference, outcome) and judge(reference, outcome).is_finding


def is_caught_in_a_window(its_windows, name, fault):
    for window in its_windows:
        node = window.by_name.get(name)
        if (
            node
            and not node.is_leaf
            and is_caught(PortableReference(window, EVERYWHERE), with_fault(window, node, fault))
        ):
            return True
    return False


def power_of(family, dtype, seeds):
    tallies, resolutions = {error: Counter() for error in ERRORS[dtype]}, []
    for seed in seeds:
        graph = network(family, dtype, seed)
        reference, clean, its_windows = PortableReference(graph, EVERYWHERE), outputs_of(graph), windows(graph)
        resolutions.append(resolution(reference))
        for node in Random(seed).sample(graph.ops[:-1], FAULTS_PER_NETWORK):
            for error, tally in tallies.items():
                faulty = with_fault(graph, node, fault := partial(scaled, error))
                if any(moves(a, b, error) for a, b in pairs(clean, outputs_of(faulty))):
                    whole = is_caught(reference, faulty)
                    tally.update(counted=1, whole=whole)
                    # As the examiner does, it looks at windows only where the whole is not checked to 1%.
                    is_blunt = resolution(reference) > 0.01
                    tally["either"] += whole or (is_blunt and is_caught_in_a_window(its_windows, node.name, fault))
    for error, tally in tallies.items():
        shares = [f"{tally[way] / max(tally['counted'], 1):.0%}" for way in ("whole", "either")]
        yield [dtype, family, f"{median(resolutions):.1g}", f"{error:g}", tally["counted"], *shares]


def power(count=20, seed=0):
    seeds = range(seed, seed + count)
    rows = [row for dtype in ERRORS for family in FAMILIES for row in power_of(family, dtype, seeds)]
    table(["dtype", "Networks", "Median resolution", "Error", "Counted", "Caught whole", "Or in a window"], rows)


def sums(seed=0):
    rows = []
    for low in (0, -1):
        for name, form in {"sum": "sum({})", "dot product": "{} @ {}"}.items():
            seeds = range(seed, seed + 10, 2)
            graphs = [parse(f"output({form.format(*(MILLION.format(at + k, low) for k in (0, 1)))})") for at in seeds]
            references = [PortableReference(graph, EVERYWHERE) for graph in graphs]
            caught = sum(is_a_percent_caught(reference, sign) for reference in references for sign in (1, -1))
            worst = max(resolution(reference) for reference in references)
            rows.append([name, f"{low} to 1", f"{worst:.1g}", f"{caught} of {2 * len(graphs)}"])
    table(["A million float32 terms", "Values", "Worst resolution", "1% caught"], rows)


def is_a_percent_caught(reference, sign):
    [[total, *inputs]] = outputs_of(reference.graph)
    return judge(reference, Outcome("ran", [[cast(total * (1 + sign / 100), "float32"), *inputs]])).is_finding


def alarms_on(target, seeds):
    """One network in four is in a half type, and one in five takes a gradient, where the framework has them."""
    verdicts, families = Counter(), list(FAMILIES)
    with Session(install([parse_target(target)], {}, "cpu")[0]) as session:
        examiner, mode, lacks = Examiner(session), session.target.modes[-1], session.framework.lacks
        halves = [dtype for dtype in ("float16", "bfloat16") if dtype not in lacks]
        for seed in seeds:
            dtype = "float32" if seed % 4 else halves[seed // 4 % len(halves)]
            graph = network(families[seed % 3], dtype, seed, gradient=seed % 5 == 0 and "grad" not in lacks)
            result = examiner.examine(graph, mode)
            for judgement in (result.baseline_run.judgement, result.judgement):
                if judgement.is_finding:
                    print(target, seed, dtype, judgement, file=sys.stderr)
            verdicts[dtype == "float32", result.judgement.verdict] += 1
    return [target, *(listed(verdicts, is_float32) for is_float32 in (True, False))]


def listed(verdicts, is_float32):
    return ", ".join(f"{count} `{verdict}`" for (kind, verdict), count in verdicts.most_common() if kind == is_float32)


def alarms(count=100, seed=0):
    rows = [alarms_on(target, range(seed + at * count, seed + (at + 1) * count)) for at, target in enumerate(TARGETS)]
    table(["Target", "float32", "Half types"], rows)


if __name__ == "__main__":
    np.seterr(all="ignore")
    {"power": power, "sums": sums, "alarms": alarms}[sys.argv[1]](*map(int, sys.argv[2:]))
