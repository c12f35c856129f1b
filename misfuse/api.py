"""The public functions. They import the rest on first use, so that the command line starts quickly."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from fuzzer.errors import InputError
from fuzzer.graph.graph import Graph
from fuzzer.graph.text import printer
from fuzzer.graph.types import DTYPES

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

__all__ = ["Graph", "InputError", "graphs", "parse", "replay", "to_text"]


def parse(text: str) -> Graph:
    """Reads graph text, and never executes it. Raises InputError, which names the line.

    A native call starts its framework, which checks its name and gives its types.
    """
    from corpus.replay.files import GraphFiles

    with GraphFiles() as files:
        return files.parse(text)


def to_text(graph: Graph) -> str:
    return printer.to_text(graph)


def graphs(*, focus: Iterable[str] = (), dtypes: Iterable[str] = DTYPES) -> "SearchStrategy[Graph]":
    """A campaign's generator, as a Hypothesis strategy. Each graph has one of the `focus` ops, if any are named."""
    from mutators.generate import strategies

    return strategies.graphs(focus=focus, dtypes=dtypes)


def replay(graphs: Iterable[Graph], target: str, *, device: str = "auto") -> list[dict[str, str]]:
    """For each graph, the verdict of each of the target's modes. Starting a framework takes seconds, so pass many."""
    from fuzzer.targets.run.session import Session
    from fuzzer.targets.target import install, parse_target
    from oracles.examiner import Examiner
    from oracles.windows import in_every_mode

    with Session(install([parse_target(target)], {}, device)[0]) as session:
        session.check_device()
        examiner = Examiner(session)
        return [{one.mode.name: one.judgement.verdict for one in in_every_mode(examiner, graph)} for graph in graphs]
