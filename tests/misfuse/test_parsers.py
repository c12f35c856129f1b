"""No text gives a traceback. benchmarks/parsers.py does the same for longer."""

from random import Random

import pytest

from tests.support.mangling import PARSERS, tracebacks


@pytest.mark.parametrize("parser", PARSERS)
def test_a_near_miss_is_read_or_refused(parser, tmp_path):
    assert list(tracebacks(parser, 0, 600, tmp_path / "file")) == []


@pytest.mark.parametrize("parser", PARSERS)
def test_the_texts_that_are_mangled_are_valid(parser, tmp_path):
    make, read = PARSERS[parser]
    for seed in range(10):
        read(make(Random(seed)), tmp_path / "file")
