"""No text gives a traceback. benchmarks/parsers.py does the same for longer."""

import pytest

from tests.support.mangling import PARSERS, tracebacks


@pytest.mark.parametrize("parser", PARSERS)
def test_a_near_miss_is_read_or_refused(parser, tmp_path):
    assert list(tracebacks(parser, 0, 600, tmp_path / "file")) == []
