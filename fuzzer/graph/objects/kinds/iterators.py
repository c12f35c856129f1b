"""Iterators, whose state is how far they have come."""

from fuzzer.graph.objects.record import Kind, actions

_STEPS = actions("""
    common  number!  next      next          next($o, 0)
    rare    numbers! slice     next_two      itertools.islice($o, 2)
    rare    numbers! zip       zipped        [n for _, n in zip(range(2), $o)]
    rare    number!  search    next_odd      next((n for n in $o if n % 2), 0)
    common  write    next      skip          next($o, None)
    rare    write    loop      skip_in_loop  for n in $o: break
""")
_FINITE = _STEPS | actions("""
    rare    number!  rest      total         sum($o)
    rare    numbers! rest      rest          list($o)
    rare    number!  contains  contains      3 in $o
    rare    number   hint      hint          operator.length_hint($o)
    rare    write    rest      drain         for n in $o: pass
""")
_NUMBERS = "[1, 2, 3, 4, 5, 6, 7, 8]"

_ITERATOR = Kind(
    name="iterator",
    about="an iterator over a list",
    variable="batches",
    new=f"iter({_NUMBERS})",
    shown="list(copy.copy($o))",
    table=_FINITE,
    weight=1.2,
    is_common=True,
)
_KIN = (
    ("tuple_iterator", "an iterator over a tuple", f"iter(tuple({_NUMBERS}))"),
    ("range_iterator", "an iterator over a range", "iter(range(1, 9))"),
    ("dict_iterator", "an iterator over a dict", f"iter(dict.fromkeys({_NUMBERS}))"),
    ("reversed_iterator", "a reversed list", f"reversed({_NUMBERS})"),
)
# These cannot be copied, so only their next values show their state.
_OPAQUE = (
    ("generator", "a generator", f"(n for n in {_NUMBERS})"),
    ("map_iterator", "a map", f"map(abs, {_NUMBERS})"),
    ("chain_iterator", "an itertools.chain", f"itertools.chain([9], {_NUMBERS})"),
)
_COUNT = _ITERATOR.special(
    "count", "an itertools.count", "itertools.count(1)", 0.8, shown="repr($o)", table=_STEPS, is_common=True
)
_CYCLE = _ITERATOR.special("cycle", "an itertools.cycle", "itertools.cycle([1, 2, 3])", 0.4, shown="None", table=_STEPS)
_OWN = _ITERATOR.special(
    "own_iterator",
    "an object with __next__",
    "Steps()",
    0.5,
    shown="vars($o)",
    definitions="""
        class Steps:
            done = 0
            def __iter__(self):
                return self
            def __next__(self):
                self.done += 1
                if self.done > 8:
                    raise StopIteration
                return self.done
    """,
)
_RANDOM = Kind(
    name="random",
    about="a random.Random",
    variable="rng",
    new="random.Random(1)",
    shown="hash($o.getstate()[1])",
    table=actions("""
        common  number!  draw      integer       $o.randint(0, 50)
        common  number!  draw      chance        $o.random() < 0.5
        rare    number!  choice    choice        $o.choice([1, 2, 3, 4, 5])
        rare    numbers! sample    sample        $o.sample([1, 2, 3, 4, 5], 3)
        common  write    seed      seed          $o.seed($v)
        common  write    draw      skip          $o.random()
        rare    write    sample    shuffle       $o.shuffle([1, 2, 3])
        rare    write    state     set_state     $o.setstate(random.Random($v).getstate())
    """),
    weight=1,
    is_common=True,
)

KINDS = (
    _ITERATOR,
    *(_ITERATOR.special(*texts, 0.4) for texts in _KIN),
    *(_ITERATOR.special(*texts, 0.3, shown="None") for texts in _OPAQUE),
    *(_COUNT, _CYCLE, _OWN, _RANDOM),
)
