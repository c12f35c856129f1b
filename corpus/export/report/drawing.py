"""Where a graph's boxes and arrows go: each op one row below the last value that it reads."""

from dataclasses import dataclass

from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.graph.text.printer import statement

MOST_NODES = 40
HEIGHT = 42
_ROW, _GAP, _PADDING = 76, 18, 10
_CHARACTER = 7.3  # wide, in the monospace font at 12px
_LONGEST = 44


@dataclass
class Box:
    text: str
    type: str
    kind: str  # "leaf", "op", or "wrong" for the first value that diverges
    x: float = 0  # of its middle
    y: float = 0  # of its top

    @property
    def width(self) -> float:
        return max(len(self.text), len(self.type)) * _CHARACTER + 2 * _PADDING


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    arrows: list[str]  # SVG paths
    width: float
    height: float


def drawing_of(graph: Graph, first_wrong: str) -> Drawing | None:
    if len(graph.nodes) > MOST_NODES:
        return None
    rows, edges = _rows_and_edges(graph, first_wrong)
    width = _place(rows, edges)
    boxes = [box for row in rows.values() for box in row]
    return Drawing(
        boxes, [_arrow(*edge, boxes) for edge in edges], width, (len(rows) - 1) * _ROW + HEIGHT + 2 * _PADDING
    )


def _rows_and_edges(graph: Graph, first_wrong: str) -> tuple[dict[int, list[Box]], list[tuple[Box, Box]]]:
    """A write gets a row of its own, below all that came before it, and an arrow to whatever reads its memory later."""
    owner, rows, edges = Memory(graph.nodes).owner, dict[int, list[Box]](), list[tuple[Box, Box]]()
    latest: dict[str, tuple[Box, int]] = {}  # by name, its last write or else its definition, with the row
    first_free_row = 0
    for node in graph.nodes:
        box, sources = _box(graph, node, first_wrong), {id(latest[name][0]): latest[name] for name in node.reads}
        row = max((row + 1 for _, row in sources.values()), default=0)
        row = max(rows) + 1 if node.is_write else row if node.is_leaf else max(row, first_free_row)
        rows.setdefault(row, []).append(box)
        edges += [(source, box) for source, _ in sources.values()]
        if node.is_write:
            written, first_free_row = {owner[name] for name in node.targets}, row + 1
            latest.update((name, (box, row)) for name in list(latest) if owner[name] in written)
        else:
            latest.update(dict.fromkeys(node.names, (box, row)))
    return rows, edges


def _box(graph: Graph, node: Node, first_wrong: str) -> Box:
    text = f"{node.name} = {node.op}" if node.is_leaf else statement(node)
    kind = "leaf" if node.is_leaf else "wrong" if text == first_wrong else "op"
    shown = text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
    types = ", ".join(f"{result.type.dtype} {result.type.shape}" for result in node.results)
    return Box(shown, f"{types}, output" if set(node.names) & set(graph.outputs) else types, kind)


def _place(rows: dict[int, list[Box]], edges: list[tuple[Box, Box]]) -> float:
    """Rows are centred, and a box is ordered by where its operands are. Gives the width."""
    widths = {number: sum(box.width + _GAP for box in row) - _GAP for number, row in rows.items()}
    width = max(widths.values()) + 6 * _GAP  # with room for arrows that go round
    for number, row in sorted(rows.items()):
        row.sort(key=lambda box: max((source.x for source, to in edges if to is box), default=0))
        left = (width - widths[number]) / 2
        for box in row:
            box.x, box.y = left + box.width / 2, _PADDING + number * _ROW
            left += box.width + _GAP
    return width


def _arrow(source: Box, to: Box, boxes: list[Box]) -> str:
    """One that skips a row goes round that row's boxes, on the side where it starts."""
    top, bottom = source.y + HEIGHT, to.y - 2
    between = [box for box in boxes if source.y < box.y < to.y]
    if not between:
        end = to.x + max(min((source.x - to.x) / 3, to.width / 3), -to.width / 3)
        return f"M{source.x:.0f} {top:.0f}L{end:.0f} {bottom:.0f}"
    side = 1 if source.x >= to.x else -1
    lane = side * (max(side * box.x + box.width / 2 for box in between) + _GAP)
    end = to.x + side * to.width / 3
    return f"M{source.x:.0f} {top:.0f}L{lane:.0f} {top + 22:.0f}V{bottom - 22:.0f}L{end:.0f} {bottom:.0f}"
