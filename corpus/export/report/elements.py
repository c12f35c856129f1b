"""A map of a tensor's wrong elements. Their pattern often gives the bug away: a loop's tail, one row, every other."""

import math
from dataclasses import dataclass

import numpy as np

from corpus.export.evidence import Evidence, element

MOST_ROWS, MOST_COLUMNS = 24, 64


@dataclass(frozen=True)
class ElementMap:
    cells: list[list[tuple[bool, str]]]  # whether it is wrong, and what to say of it
    caption: str


def element_map(evidence: Evidence) -> ElementMap:
    """The last axis runs across. In a large tensor a cell stands for a block, and is wrong if any of that is."""
    shape = evidence.wrong.shape
    grid = evidence.wrong.reshape(-1, shape[-1] if shape else 1)
    tall, wide = math.ceil(grid.shape[0] / MOST_ROWS), math.ceil(grid.shape[1] / MOST_COLUMNS)

    def cell(row: int, column: int) -> tuple[bool, str]:
        block = grid[row : row + tall, column : column + wide]
        at = tuple(int(one) for one in np.unravel_index(row * grid.shape[1] + column, shape))
        if tall * wide > 1:
            return bool(block.any()), f"from {list(at)}: {block.sum()} of {block.size} wrong"
        return bool(block.any()), f"{list(at)} is {element(evidence.actual, at)}; expected {evidence.expected_at(at)}"

    cells = [[cell(row, column) for column in range(0, grid.shape[1], wide)] for row in range(0, grid.shape[0], tall)]
    each = "an element" if tall * wide == 1 else f"a block of {tall} by {wide}"
    return ElementMap(cells, f"Each cell is {each}, with the last axis across.")
