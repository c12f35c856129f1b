from collections import Counter

from fuzzer.targets.child.blocks import COUNTER, instrumented
from mutators.search.signal import lines_in

SOURCE = b"""def sign(x):
    'The docstring.'
    y = x
    if y < 0:
        return -1
    try:
        y = 1 // y
    except ZeroDivisionError:
        return 0
    return 1
"""


class Blocks(Counter):
    def __missing__(self, block):
        self[block] = 1


def lines_run_by(argument):
    names = {COUNTER: Blocks()}
    exec(instrumented(SOURCE, "/any/where.py", "where.py"), names)
    assert names["sign"].__doc__ == "The docstring."
    return names["sign"](argument), sorted(line for _, line in lines_in(names[COUNTER]))


def test_instrumented_code_means_the_same_and_tells_which_lines_ran():
    assert lines_run_by(-5) == (-1, [3, 4, 5])
    assert lines_run_by(0) == (0, [3, 4, 6, 7, 9])
    assert lines_run_by(5) == (1, [3, 4, 6, 7, 10])
