"""The ops that a patch seems to be about, from the names around its lines."""

from collections.abc import Iterator, Sequence
from itertools import islice

from fuzzer.targets.framework import Framework
from fuzzer.targets.native.names import shipped_names
from fuzzer.targets.patches.changes import ChangedLine
from mutators.generate.grow import OP_WEIGHTS
from mutators.generate.samples import Samples

# A long function mentions many ops. It is most likely about the first few: its own name, and its decorator's.
_WORDS_FOR_LINE = 3
_MOST_LINES = 100


def hints_for(changes: Sequence[ChangedLine], framework: Framework, samples: Samples | None) -> list[str]:
    """Portable ops by their names, and native calls by theirs."""
    hints: list[str] = []
    for words in list(dict.fromkeys(change.words for change in changes))[:_MOST_LINES]:
        meanings = ([*_portable(word, framework), *islice(_native(word, framework, samples), 1)] for word in words)
        hints += [op for ops in islice(filter(None, meanings), _WORDS_FOR_LINE) for op in ops]
    return list(dict.fromkeys(hints))


def _portable(word: str, framework: Framework) -> list[str]:
    return [op for op in OP_WEIGHTS if word in (op, (framework.name_of(op) or "").rpartition(".")[2])]


def _native(word: str, framework: Framework, samples: Samples | None) -> Iterator[str]:
    if framework.native and samples:
        # The longest name is the compiler's own, which also finds the calls that are made of it.
        names = sorted((name for name in shipped_names(framework.native) if name.endswith(f".{word}")), reverse=True)
        yield from filter(samples.having, sorted(names, key=lambda name: -name.count(".")))
