"""The limit on how much work a graph's matrix products make for the reference."""

from collections.abc import Iterable

from fuzzer.graph.graph import Node
from fuzzer.graph.types import GraphError

# The reference carries out each long sum of a product term by term, to see how it rounds. It has a formula for the
# short ones. At this limit, judging a graph takes most of a minute.
MAX_TOTAL_PRODUCTS = 2**31
LONGEST_SHORT_SUM = 128


def check_work(nodes: Iterable[Node]) -> None:
    """Takes the nodes of every call. Raises GraphError if too many multiplications go into their long sums."""
    total = 0
    for node in nodes:
        if not node.is_leaf:
            products = node.record.products(node.type, *(operand and operand.type for operand in node.operands))
            total += sum(sums * terms for sums, terms in products if terms > LONGEST_SHORT_SUM)
    if total > MAX_TOTAL_PRODUCTS:
        raise GraphError(
            f"the graph is past the limit of {MAX_TOTAL_PRODUCTS:,} multiplications over all products and calls"
        )
