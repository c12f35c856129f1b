"""The code that a compiler generated for a graph, where the framework can give it."""

import textwrap

from fuzzer.graph.graph import Graph
from fuzzer.targets.framework import Mode
from fuzzer.targets.run.session import Session

MAX_CHARACTERS = 40_000
# It takes the place of the program's own `run`. The text travels as an array, as every result does.
_RUN = """

def listing(compiled, *arguments):
{body}


def run(calls):
    compiled, texts = build(), []

    def listed(*arguments):
        texts.append(listing(compiled, *arguments))
        return compiled(*arguments)

    try:
        call(listed, *[to_tensor(*one) for one in calls[0]])
    except Exception:
        if not texts:
            raise
    return [[("uint8", np.frombuffer(texts[0].encode(), "uint8"))]]
"""


def generated_code(session: Session, graph: Graph, mode: Mode) -> str:
    """Empty if the mode has no listing, or fails before there is any code."""
    if not mode.listing:
        return ""
    outcome = session.run(graph, mode, addition=_RUN.format(body=textwrap.indent(mode.listing.strip(), "    ")))
    return outcome.calls[0][0].tobytes().decode()[:MAX_CHARACTERS].strip() if outcome.status == "ran" else ""
