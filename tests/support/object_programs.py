from functools import cache

from fuzzer.graph.text.parser import parse

X = 'x = input((3,), "float32", values=[1, 2, 4])\n'


@cache
def using(kind, action, held=None):
    """A graph with one object, and one read or write of it."""
    arguments = ", ".join(["x"] * action.takes_tensor + ["5"] * action.takes_number)
    use = f"o.{action.name}({arguments})"
    lines = f"y = {use}\noutput(y)" if action.gives else f"{use}\noutput(x)"
    return parse(f'{X}o = python.{kind.name}(held="{held or kind.holders[0]}")\n{lines}')
