"""For blame: makes Inductor store the result of every op, where it would compute it inside the loops that read it.

With `realize_opcount_threshold` at 0, Inductor hints that each result should be stored. But it follows that hint only
for a result that reads several buffers, so a chain of unary ops would still become one loop.
"""

from typing import Any

from torch._inductor import ir


def realize_hint(self: Any) -> None:
    if isinstance(self.data, (ir.Pointwise, ir.Reduction)):
        self.realize()


ir.StorageBox.realize_hint = realize_hint
